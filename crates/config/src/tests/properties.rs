//! The rules of Hadoop's property files, seen through one key.

use super::{FAIR, assert_says, folder, xml};
use crate::{Bundle, Config, Invalid, Source};

const KEY: &str = "hadoop.http.staticuser.user";
const XI: &str = "xmlns:xi=\"http://www.w3.org/2001/XInclude\"";

/// Loads `core-site.xml` with this body, in which `KEY` stands for the key, beside other files.
fn load(body: &str, others: &[(&str, &str)]) -> Result<Config, Invalid> {
    let core = format!("<configuration {XI}>{}</configuration>", body.replace("KEY", KEY));
    let fair = [("resource-types.xml", &*xml("", FAIR)), ("fair-scheduler.xml", "<allocations/>")];
    folder(&[&[("core-site.xml", core.as_str())], &fair[..], others].concat())
}

fn value(loaded: Result<Config, Invalid>) -> String {
    Some(loaded.unwrap().hadoop.unwrap().static_user)
        .filter(|it| it != "dr.who")
        .unwrap_or_default()
}

fn set(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>\n")
}

#[test]
fn a_property_has_several_forms() {
    for body in [
        "<property name=\"KEY\" value=\"ab\"/>",
        "<property><value> ab\n</value><name>\n KEY </name><description>x</description></property>",
        "<property><name>KEY</name><value>a<!-- x --><![CDATA[b]]></value></property>",
        "# a shell's comment\n<configuration><property name=\"KEY\" value=\"ab\"/></configuration>",
    ] {
        assert_eq!(value(load(body, &[])), "ab", "{body}");
    }
}

#[test]
fn the_last_value_wins_unless_it_is_empty_or_an_earlier_one_is_final() {
    let repeated = load(&(set("KEY", "a") + &set("KEY", "b")), &[]);
    assert_says(&repeated, &["core-site.xml:1: warning: …set again at /conf/core-site.xml:2"]);
    assert_eq!(value(repeated), "b");
    assert_eq!(value(load(&(set("KEY", "a") + &set("KEY", "")), &[])), "a");

    let site = xml("", &format!("{KEY} = b"));
    let overridden = load(&set("KEY", "a"), &[("yarn-site.xml", &site)]);
    assert_says(&overridden, &[]);
    assert_eq!(value(overridden), "b");
    let fixed =
        load("<property name=\"KEY\" value=\"a\" final=\"true\"/>", &[("yarn-site.xml", &site)]);
    assert_says(&fixed, &["yarn-site.xml:1: warning: …is final"]);
    assert_eq!(value(fixed), "a");
}

#[test]
fn variables_are_replaced_from_other_properties_and_the_environment() {
    let names = set("which", "two") + &set("name.two", "b${name.one}") + &set("name.one", "c");
    for (text, expanded) in [
        ("a${name.${which}}", "abc"),
        ("${env.NOT_IN_THE_BUNDLE:-x}${env.NOT_IN_THE_BUNDLE-y}", "xy"),
        ("${unset}-${which}", "${unset}-${which}"),
        ("$which ${ which}", "$which ${ which}"),
    ] {
        assert_eq!(value(load(&(set("KEY", text) + &names), &[])), expanded);
    }
    assert_says(&load(&set("KEY", "${env.ABSENT}"), &[]), &[":1: warning: …ABSENT is not set"]);
    assert_says(
        &load(&(set("KEY", "${a}") + &set("a", "x${KEY}")), &[]),
        &[":1: error: …in a circle"],
    );
    assert_says(
        &load(&set("yarn.scheduler.minimum-allocation-vcores", "${n}"), &[]),
        &[":1: error: …${n}"],
    );
}

#[test]
fn includes_are_read_in_place() {
    let part = xml("", &format!("{KEY} = included"));
    assert_eq!(
        value(load(
            &(set("KEY", "a") + "<xi:include href=\"more/part.xml\"/>"),
            &[("more/part.xml", &part)]
        )),
        "included"
    );
    let fallback = format!(
        "<xi:include href=\"gone.xml\"><xi:fallback>{}</xi:fallback></xi:include>",
        set("KEY", "f")
    );
    assert_eq!(value(load(&fallback, &[])), "f");
    assert_says(
        &load("<xi:include href=\"gone.xml\"/>", &[]),
        &[":1: error: include: cannot include /conf/gone.xml"],
    );
    assert_says(&load("<xi:include href=\"core-site.xml\"/>", &[]), &["error: …includes itself"]);
    assert_says(
        &load("<xi:include href=\"hdfs://nn/a.xml\"/>", &[]),
        &["error: …not a file on this machine"],
    );
}

#[test]
fn includes_and_nesting_are_bounded() {
    let level = |next: usize| {
        format!(
            "<configuration {XI}>{}</configuration>",
            format!("<xi:include href=\"{next}.xml\"/>").repeat(10)
        )
    };
    let files: Vec<(String, String)> = (0..12)
        .map(|at| (format!("{at}.xml"), level(at + 1)))
        .chain([("12.xml".into(), xml("", FAIR))])
        .collect();
    let files: Vec<(&str, &str)> =
        files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    assert!(
        load("<xi:include href=\"0.xml\"/>", &files)
            .unwrap_err()
            .to_string()
            .contains("1000 includes")
    );
    assert_says(&load(&"<a>".repeat(200), &[]), &["error: …128 deep"]);
}

#[test]
fn broken_xml_is_refused_with_its_line() {
    assert_says(
        &load("\n<property>\n<name>a</value>", &[]),
        &["core-site.xml:3: error: not well-formed XML…<name> of line 3"],
    );
    assert_says(
        &folder(&[("yarn-site.xml", "<configuration>\n<property>")]),
        &["yarn-site.xml:2: error: not well-formed"],
    );
    assert_says(
        &load("<property>\n<name>KEY</name>\n<vaule>a</vaule></property>", &[]),
        &[":3: warning: …did you mean `value`?"],
    );
    let external = "<!DOCTYPE configuration [<!ENTITY more SYSTEM \"more.xml\">]><configuration>&more;</configuration>";
    assert_says(
        &folder(&[("yarn-site.xml", external)]),
        &["yarn-site.xml:1: error: external entities are not read"],
    );
    assert!(folder(&[]).unwrap_err().to_string().contains("not a folder with yarn-site.xml"));
}

#[test]
fn a_file_is_read_in_the_encoding_that_it_declares() {
    let text = format!("<?xml version='1.0' encoding='GBK'?>{}", xml("", &format!("{KEY} = 集群")));
    let file = Bundle::new(Source::HadoopFile("a.xml".into()))
        .with_file("a.xml", encoding_rs::GBK.encode(&text).0);
    assert_eq!(value(Config::from_bundle(&file)), "集群");
}
