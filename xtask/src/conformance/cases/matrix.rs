//! The releases and engines that are tested. The manual's table is made from this.

use super::{engines, frameworks, on_both, on_warpline, releases};
use crate::conformance::Case;

pub(in crate::conformance) struct Tested {
    pub(in crate::conformance) case: Case,
    /// Otherwise it runs only with `--all`, or by name.
    pub(in crate::conformance) always: bool,
    #[cfg_attr(not(test), expect(dead_code, reason = "for the manual"))]
    words: [&'static str; 2],
}

const RELEASE: &str = "NodeManagers, MapReduce across a killed manager, and the `yarn` command";

pub(in crate::conformance) const MATRIX: &[Tested] = &[
    with_all(
        on_warpline("release-2.10.2", |it| releases::release(it, "2.10.2")),
        ["Hadoop 2.10.2, on Java 8", RELEASE],
    ),
    with_all(
        on_warpline("release-3.2.4", |it| releases::release(it, "3.2.4")),
        ["Hadoop 3.2.4, on Java 8", RELEASE],
    ),
    always(
        on_warpline("release-3.3.6", |it| releases::release(it, "3.3.6")),
        ["Hadoop 3.3.6", RELEASE],
    ),
    with_all(
        on_warpline("release-3.4.2", |it| releases::release(it, "3.4.2")),
        ["Hadoop 3.4.2", RELEASE],
    ),
    always(
        on_both("mapreduce", frameworks::mapreduce),
        ["Hadoop 3.5.0", "MapReduce, its pages and its logs; and all the other cases"],
    ),
    with_all(
        on_warpline("mixed-releases", releases::mixed),
        [
            "NodeManagers of 2.10.2, 3.3.6 and 3.5.0 together",
            "One MapReduce job, and one gang, on all three",
        ],
    ),
    with_all(
        on_warpline("rolling-restart", releases::rolling_restart),
        [
            "NodeManagers restarted in turn from 3.3.6 to 3.4.2",
            "With recovery on, no task starts again",
        ],
    ),
    always(
        on_both("spark-cluster", frameworks::spark_cluster),
        ["Spark 4.3.0", "Cluster mode with dynamic allocation; client mode has a case too"],
    ),
    always(
        on_warpline("flink", engines::flink),
        ["Flink 1.20.1", "Application mode; a killed master's successor keeps its task manager"],
    ),
    with_all(
        on_warpline("tez", engines::tez),
        ["Tez 0.10.4", "Each task runs on the host that it names"],
    ),
    with_all(
        on_warpline("livy", engines::livy),
        ["Livy 0.7.1", "A Spark batch, which it follows by its tag"],
    ),
    with_all(
        on_warpline("skein", engines::skein),
        ["skein 0.8.2", "A service, and its listing by a short queue name"],
    ),
];

const fn always(case: Case, words: [&'static str; 2]) -> Tested {
    Tested { case, always: true, words }
}

const fn with_all(case: Case, words: [&'static str; 2]) -> Tested {
    Tested { case, always: false, words }
}

#[test]
fn the_manual_has_the_matrix() {
    let row = |Tested { case, always, words: [what, shown] }: &Tested| {
        format!("| {what} | {shown} | `{}` | {} |\n", case.name, if *always { "Yes" } else { "" })
    };
    let head = "| What | What is shown | Case | In CI |\n|---|---|---|---|\n";
    let table = MATRIX.iter().map(row).fold(head.to_owned(), |table, row| table + &row);
    let page = include_str!("../../../../docs/hadoop.md");
    assert!(page.contains(&format!("\n\n{table}\n")), "docs/hadoop.md should have:\n\n{table}");
}
