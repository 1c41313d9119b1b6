//! Prometheus's text format. It is written directly: the usual encoder copies every label of every series first,
//! which is most of a scrape's time with a thousand queues.

use std::fmt::Write;

use crate::family::{Family, Kind, Label};

pub(crate) fn of_families(families: &[Family<'_>]) -> String {
    let mut text = String::new();
    for Family { name, help, kind, series } in families.iter().filter(|it| !it.series.is_empty()) {
        write_head(&mut text, name, help, *kind);
        for (labels, value) in series {
            value.samples(|suffix, more, figure| {
                text.extend([name, suffix]);
                write_labels(&mut text, labels.iter().copied().chain(more));
                write_figure(&mut text, figure);
            });
        }
    }
    text
}

pub(crate) fn write_head(text: &mut String, name: &str, help: &str, kind: Kind) {
    text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind.name(), "\n"]);
}

pub(crate) fn write_labels<'a>(text: &mut String, labels: impl Iterator<Item = Label<'a>>) {
    let mut opener = "{";
    for (name, value) in labels {
        text.extend([opener, name, "=\""]);
        if value.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'\n')) {
            text.push_str(&value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
        } else {
            text.push_str(value);
        }
        text.push('"');
        opener = ",";
    }
    if opener != "{" {
        text.push('}');
    }
}

/// Ends the line.
pub(crate) fn write_figure(text: &mut String, figure: f64) {
    // Whole numbers are far quicker to print, and writing to a string cannot fail.
    let _ = match figure as i64 {
        whole if whole as f64 == figure => writeln!(text, " {whole}"),
        _ => writeln!(text, " {figure}"),
    };
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Histogram;
    use crate::family::Value;

    #[test]
    fn labels_are_escaped_and_a_histogram_is_spelt_out() {
        let mut gauge = Family::new(Kind::Gauge, "g", "Help.");
        gauge.add(&[("a", "x\"\\\ny"), ("b", "")], 0.25);
        let mut histogram = Family::new(Kind::Histogram, "h", "Help.");
        let mut samples = Histogram::default();
        for micros in [25, 26, 100, 59_999_849] {
            samples.record(Duration::from_micros(micros));
        }
        histogram.add(&[], Value::Histogram(samples));
        let text = of_families(&[gauge, Family::new(Kind::Counter, "empty", ""), histogram]);
        let start = r#"# HELP g Help.
# TYPE g gauge
g{a="x\"\\\ny",b=""} 0.25
# HELP h Help.
# TYPE h histogram
h_bucket{le="0.000025"} 1
h_bucket{le="0.0001"} 3
"#;
        let end = "h_bucket{le=\"10\"} 3\nh_bucket{le=\"+Inf\"} 4\nh_sum 60\nh_count 4\n";
        assert!(text.starts_with(start) && text.ends_with(end), "{text}");
    }
}
