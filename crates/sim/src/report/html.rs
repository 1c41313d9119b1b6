//! The report as one page.

use std::fmt::{self, Formatter};

use super::svg::{Escaped, Plot, colour};
use super::tables::{BETTER, Table, WORSE};
use super::{Report, Unfinished, first_of};

const MOST_LISTED: usize = 100;

pub(super) struct Page<'a> {
    pub(super) report: &'a Report,
    pub(super) title: &'a str,
}

impl fmt::Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (report, title) = (self.report, Escaped(self.title));
        let run_names: Vec<&str> = report.runs.iter().map(|run| run.name.as_str()).collect();
        writeln!(f, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(f, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
        writeln!(
            f,
            "<title>Simulation of {title}</title>\n<style>\n{}</style>",
            include_str!("page.css")
        )?;
        writeln!(f, "<h1>Simulation of {title}</h1>\n<p>{}</p>", Escaped(&report.summary()))?;
        for run in &report.runs {
            let class = if run.unfinished.is_empty() { "verdict" } else { "verdict undone" };
            writeln!(f, "<div class=\"{class}\">")?;
            list(f, "h2", &format!("Verdict on {}", Escaped(&run.name)), &run.verdict)?;
            writeln!(f, "</div>")?;
        }
        let (plotted, busiest) = (report.choice_of_plotted(), report.choice_of_busiest());
        if let Some(comparison) = report.comparison() {
            plots(f, "Side by side", &plotted, &run_names, &report.difference_plots())?;
            table(f, &comparison)?;
        }
        let usage = format!("Use of the cluster's {} over time", report.cluster.scarcest);
        plots(f, &usage, &busiest, &report.usage_bands(), &report.usage_plots())?;
        plots(
            f,
            "Containers that waited at most so long",
            &plotted,
            &run_names,
            &report.wait_plots(),
        )?;
        for run in &report.runs {
            writeln!(f, "<h2>{}</h2>", Escaped(&run.heading()))?;
            run.tables().iter().try_for_each(|cells| table(f, cells))?;
            list(
                f,
                "h3",
                "Unfinished",
                &first_of(MOST_LISTED, run.unfinished.iter().map(Unfinished::in_words)),
            )?;
        }
        list(f, "h2", "Assumed", &report.all_assumptions())?;
        list(f, "h2", "Left out", &first_of(MOST_LISTED, report.left_out().into_iter()))?;
        writeln!(f, "</html>")
    }
}

fn plots(
    f: &mut Formatter<'_>,
    heading: &str,
    choice: &str,
    series: &[&str],
    plots: &[Plot],
) -> fmt::Result {
    write!(f, "<h2>{}</h2>\n<p>{choice}</p>\n<p class=\"legend\">", Escaped(heading))?;
    for (index, name) in series.iter().enumerate() {
        write!(f, "<span><i style=\"background:{}\"></i>{}</span> ", colour(index), Escaped(name))?;
    }
    writeln!(f, "</p>\n<div class=\"plots\">")?;
    plots.iter().try_for_each(|plot| writeln!(f, "{plot}"))?;
    writeln!(f, "</div>")
}

fn table(f: &mut Formatter<'_>, table: &Table) -> fmt::Result {
    writeln!(f, "<div class=\"table\" tabindex=\"0\"><table>")?;
    for (tag, cells) in
        [("th", &table.header)].into_iter().chain(table.rows.iter().map(|row| ("td", row)))
    {
        write!(f, "<tr>")?;
        for (index, cell) in cells.iter().enumerate() {
            let class = match cell {
                _ if index < table.name_columns => " class=\"name\"",
                _ if cell.ends_with(BETTER) => " class=\"better\"",
                _ if cell.ends_with(WORSE) => " class=\"worse\"",
                _ => "",
            };
            write!(f, "<{tag}{class}>{}</{tag}>", Escaped(cell.trim_start()))?;
        }
        writeln!(f, "</tr>")?;
    }
    writeln!(f, "</table></div>")
}

fn list(f: &mut Formatter<'_>, tag: &str, heading: &str, items: &[String]) -> fmt::Result {
    if items.is_empty() {
        return Ok(());
    }
    writeln!(f, "<{tag}>{heading}</{tag}>\n<ul>")?;
    items.iter().try_for_each(|item| writeln!(f, "<li>{}</li>", Escaped(item)))?;
    writeln!(f, "</ul>")
}
