//! The starvation analysis runs beside allocation, and what it proposes is checked against the live state.

use warpline_core::Analysis;

use super::stage::{Stage, under, under_both};

const TREE: &str = "[preemption]\nenabled = true\nkill_after = '1s'\n\
                    [fair]\nfair_share_timeout = '0s'\n[queues.a]\n[queues.b]";

/// `a` fills the cluster and `b` is owed half of it.
fn analysis_of_starved_b(stage: &mut Stage) -> Analysis {
    stage.analyses = false;
    stage.play("node 8192,8; submit a alice a master=none; want a 8 1024,1");
    stage.play("submit b bob b master=none; want b 4 1024,1");
    assert_eq!(stage.tasks(), [8, 0]);
    stage.scheduler.analysis(stage.now).expect("an analysis is due")
}

fn act_on(stage: &mut Stage, analysis: Analysis) {
    let proposals = std::thread::spawn(|| analysis.run()).join().unwrap();
    stage.scheduler.preempt(stage.now, proposals);
    stage.play("preempt");
}

#[test]
fn a_proposal_that_still_holds_is_carried_out_and_recorded() {
    for mut stage in under_both(TREE) {
        let analysis = analysis_of_starved_b(&mut stage);
        act_on(&mut stage, analysis);
        assert_eq!((stage.tasks(), stage.preempted.len()), (vec![4, 4], 4));
        let (loser, winner) = (stage.id("a"), stage.id("b"));
        let records = stage.scheduler.snapshot(stage.now).preemptions;
        let parties: Vec<_> = records.iter().map(|it| (it.container.app(), it.for_app)).collect();
        assert_eq!(parties, [(loser, winner); 4]);
    }
}

#[test]
fn containers_are_granted_while_an_analysis_is_open() {
    for mut stage in under_both(TREE) {
        let open = analysis_of_starved_b(&mut stage);
        assert_eq!(stage.play("node 2048,2").tasks(), [8, 2]);
        assert!(stage.scheduler.analysis(stage.now).is_none(), "one analysis at a time");
        act_on(&mut stage, open);
    }
}

#[test]
fn a_proposal_that_has_gone_stale_kills_nothing() {
    for meanwhile in ["node 4096,4", "want b 0 1024,1", "kill b", "want a 4 1024,1; turnover"] {
        for mut stage in under_both(TREE) {
            let analysis = analysis_of_starved_b(&mut stage);
            stage.play(meanwhile);
            act_on(&mut stage, analysis);
            assert!(stage.preempted.is_empty(), "after {meanwhile}: {:?}", stage.preempted);
        }
    }
}

#[test]
fn a_proposal_made_before_a_reload_kills_nothing() {
    for mut stage in under_both(TREE) {
        let analysis = analysis_of_starved_b(&mut stage);
        stage.reload(under("fair", &format!("{TREE}\nweight = 0")));
        act_on(&mut stage, analysis);
        assert_eq!(stage.tasks(), [8, 0]);
    }
}

#[test]
fn nothing_is_analysed_with_preemption_off_or_on_a_quiet_cluster() {
    for (tree, tasks) in [("[queues.a]\n[queues.b]", 8), (TREE, 4)] {
        for mut stage in under_both(tree) {
            stage.analyses = false;
            stage
                .play(&format!("node 8192,8; submit a alice a master=none; want a {tasks} 1024,1"));
            stage.play("submit b bob b master=none; want b 1 8192,1");
            assert!(stage.scheduler.analysis(stage.now).is_none());
        }
    }
}
