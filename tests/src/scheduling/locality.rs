//! Asks for hosts and racks: the delays, `relaxLocality`, blocklists and the table of outcomes.

use warpline_core::{AllocateRequest, AskUpdate, Blocked, Exit, Locality, Location, Setting};

use super::rig::{Rig, ask, hosts, under_each_policy};

const DELAYS: &str = "[scheduler]\nnode_delay = '1s'\nrack_delay = '2s'";

/// One slot on each of `n1` and `n2` in one rack, and two on `n3` in another.
fn on_two_racks(settings: &str, test: impl Fn(&mut Rig)) {
    under_each_policy(settings, |rig| {
        rig.node("n1", "/r1", 1);
        rig.node("n2", "/r1", 1);
        rig.node("n3", "/r2", 2);
        test(rig);
    });
}

/// The entries for the host, its rack and anywhere.
fn for_n1(count: u32) -> [AskUpdate; 3] {
    ["n1", "/r1", "*"].map(|name| ask(count, 1).at(Location::from_name(name)))
}

fn awaiting(delay: Setting, until: u64) -> Option<Blocked> {
    Some(Blocked::AwaitingLocality { until, delay })
}

#[test]
fn a_wait_for_locality_names_the_delay_that_is_running() {
    on_two_racks(DELAYS, |rig| {
        let master = rig.master();
        rig.ask(master, &for_n1(3));
        for (now, key) in [(999, "scheduler.node_delay"), (1000, "scheduler.rack_delay")] {
            rig.at(now);
            let words = rig.diagnostics(master);
            assert!(words.contains(key), "{words}");
        }
    });
}

#[test]
fn three_asks_for_one_host_and_one_for_anywhere_fill_four_cells() {
    on_two_racks(DELAYS, |rig| {
        let master = rig.master();
        assert_eq!(hosts(&rig.ask(master, &for_n1(3))), ["n1"]);
        assert_eq!(rig.reason(master), awaiting(Setting::NodeDelay, 1000));
        for (now, landed) in [(999, &[][..]), (1000, &["n2"]), (2999, &[]), (3000, &["n3"])] {
            rig.at(now);
            assert_eq!(hosts(&rig.ask(master, &[])), landed, "at {now}");
        }
        assert_eq!(hosts(&rig.ask(master, &[ask(1, 1)])), ["n3"]);

        rig.scheduler.kill(rig.now, master.app, "").unwrap();
        rig.settle();
        let table = rig.attempt(master).locality;
        let rows = Locality::ALL.map(|landed| Locality::ALL.map(|asked| table.get(landed, asked)));
        let expected =
            [[Some(1), None, None], [Some(1), Some(0), None], [Some(1), Some(0), Some(1)]];
        assert_eq!((table.total(), rows), (4, expected));
    });
}

#[test]
fn a_container_in_the_rack_can_restart_the_delay_but_only_while_others_wait() {
    for (has_rival, by_then) in [(false, 2), (true, 1)] {
        under_each_policy(&format!("{DELAYS}\nrack_restarts_delay = true"), |rig| {
            rig.node("n1", "/r1", 1);
            rig.node("n2", "/r1", 2);
            let (master, rival) = (rig.master(), rig.master());
            assert_eq!(hosts(&rig.ask(master, &for_n1(3))), ["n1"]);
            if has_rival {
                let mut elsewhere = ["n9", "*"].map(|it| ask(1, 1).at(Location::from_name(it)));
                elsewhere[1].relax_locality = false;
                rig.ask(rival, &elsewhere);
            }
            rig.at(1000);
            assert_eq!(rig.ask(master, &[]).len(), by_then);
            rig.at(2000);
            assert_eq!(rig.ask(master, &[]).len(), 2 - by_then);
        });
    }
}

#[test]
fn a_host_that_frees_up_during_the_delay_is_taken_at_once() {
    on_two_racks(DELAYS, |rig| {
        let master = rig.master();
        let first = rig.ask(master, &for_n1(2))[0].id;
        rig.at(600);
        rig.finish(first, Exit::code(0));
        assert_eq!(hosts(&rig.ask(master, &[])), ["n1"]);
    });
}

#[test]
fn an_ask_that_waits_for_its_host_keeps_nobody_from_other_hosts() {
    on_two_racks(DELAYS, |rig| {
        let (picky, easy) = (rig.master(), rig.master());
        assert_eq!(rig.ask(picky, &for_n1(2)).len(), 1);
        assert_eq!(rig.ask(easy, &[ask(5, 1)]).len(), 3);
    });
}

#[test]
fn without_relaxed_locality_an_ask_never_leaves_its_hosts_or_racks() {
    for (strict_rack, landed) in [(true, &["n1"][..]), (false, &["n1", "n2"])] {
        on_two_racks(DELAYS, |rig| {
            let (master, mut asks) = (rig.master(), for_n1(3));
            (asks[1].relax_locality, asks[2].relax_locality) = (!strict_rack, false);
            let mut granted = rig.ask(master, &asks);
            for now in [1000, 60_000] {
                rig.at(now);
                granted.extend(rig.ask(master, &[]));
            }
            assert_eq!(hosts(&granted), landed);
            assert!(rig.diagnostics(master).contains("relaxLocality is false"));
        });
    }
}

#[test]
fn a_delay_in_offers_is_that_share_of_a_heartbeat_interval() {
    on_two_racks("[scheduler]\nnode_delay = '2 offers'", |rig| {
        rig.node("n4", "/r2", 1);
        let master = rig.master();
        rig.ask(master, &for_n1(2));
        assert_eq!(rig.reason(master), awaiting(Setting::NodeDelay, 500));
    });
}

#[test]
fn both_delays_in_offers_end_once_every_node_has_made_one() {
    on_two_racks("[scheduler]\nnode_delay = '2 offers'\nrack_delay = '40 offers'", |rig| {
        rig.node("n4", "/r2", 1);
        let master = rig.master();
        rig.ask(master, &for_n1(3));
        rig.at(500);
        assert_eq!(hosts(&rig.ask(master, &[])), ["n2"]);
        assert_eq!(rig.reason(master), awaiting(Setting::RackDelay, 1000));
    });
}

#[test]
fn blocklisted_hosts_and_racks_are_left_alone_until_they_are_taken_off() {
    on_two_racks("", |rig| {
        let (master, mut request) = (rig.master(), AllocateRequest::default());
        request.blocklist_add = vec!["n1".into(), "/r2".into()];
        rig.call(master, request);
        assert_eq!(hosts(&rig.ask(master, &[ask(2, 1)])), ["n2"]);
        assert_eq!(rig.reason(master), Some(Blocked::Blocklisted));

        let request = AllocateRequest { blocklist_remove: vec!["n1".into()], ..Default::default() };
        assert_eq!(hosts(&rig.call(master, request).granted), ["n1"]);
    });
}
