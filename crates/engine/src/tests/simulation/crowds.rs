//! Nobody starves where there are more queues than devices, though replies are lost all along and faults come between.

use warpline_crowd::{Crowd, Tally, Watch, play_all};

use super::*;

const USUAL_SEEDS: u64 = 8;
const TICK: u64 = 1000;
/// The timeouts are met to the tick, and an analysis comes back a tick after it was asked for.
const SLACK: u64 = 4 * TICK;
/// After a fault: the ticks until nodes are mended, and until all that they have to say has been heard.
const MENDED: u64 = 4;
const CALM: u64 = 12;

fn play(crowd: Crowd) -> Tally {
    let luck = Luck { random: Rng::with_seed(crowd.seed), is_bad: true };
    let mut world = World::with(luck, Config::from_toml(&crowd.toml).unwrap(), &crowd.nodes);
    let (mut watch, mut last_fault) = (Watch::new(&crowd, SLACK), 0);
    let mut ends = BTreeMap::new();
    for tick in 0..Crowd::SPAN / TICK {
        if world.luck.strikes(60) {
            let (node, files) = (world.luck.random.usize(..world.nodes.len()), world.files.clone());
            world.fault(node, |_| files);
            last_fault = tick;
        }
        let due =
            crowd.arrivals[world.clients.len()..].iter().take_while(|it| it.at <= tick * TICK);
        for arrival in due {
            world.clients.push(Client::of(world.manager.engine.new_app_id(), arrival.spec.clone()));
        }
        for client in world.clients.iter_mut().filter(|client| !client.is_accepted) {
            client.step(&world.manager, &mut world.luck);
        }
        for index in 0..world.nodes.len() {
            let node = &mut world.nodes[index];
            if tick >= last_fault + MENDED {
                (node.silent, node.unhealthy) = (false, false);
            }
            for id in node.running.keys().copied().collect::<Vec<_>>() {
                let job = world.clients.iter().position(|client| client.id == id.app()).unwrap();
                if *ends.entry(id).or_insert(tick + crowd.arrivals[job].duration / TICK - 1) <= tick
                {
                    node.end(id, 0);
                }
            }
            world.step_node(index);
        }
        world.clock.pass(TICK);
        world.manager.settle();
        world.hear_events();
        let state = &mut world.manager.state;
        if tick < last_fault + CALM {
            watch.forget();
        } else {
            watch.look(&mut state.scheduler, state.now);
        }
    }
    watch.tally
}

#[test]
fn nobody_starves_under_fair() {
    play_all("fair", seeds(USUAL_SEEDS), play);
}

#[test]
fn nobody_starves_under_capacity() {
    play_all("capacity", seeds(USUAL_SEEDS), play);
}
