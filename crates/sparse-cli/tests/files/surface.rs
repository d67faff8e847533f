//! What scripts rely on. A change to these snapshots may add to the command line, but never take away.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::Value;

use crate::{sparse, stdout};

#[test]
fn help() {
    let folder = tempfile::tempdir().unwrap();
    let overview = stdout(sparse(&folder, "--help"));
    let listed = overview.lines().skip_while(|&line| line != "Commands:").skip(1);
    let commands = listed.map_while(|line| line.split_whitespace().next());
    let pages = commands.filter(|&command| command != "help").map(|command| {
        format!(
            "\n$ sparse {command} --help\n{}",
            stdout(sparse(&folder, &format!("{command} --help")))
        )
    });
    assert_snapshot!(format!("$ sparse --help\n{overview}{}", pages.collect::<String>()));
}

/// Adds a line for each key under `path`, with its type.
fn describe(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) => {
            return fields
                .iter()
                .for_each(|(key, it)| describe(&format!("{path}.{key}"), it, lines));
        }
        Value::Array(items) => {
            return items.iter().for_each(|item| describe(&format!("{path}[]"), item, lines));
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_u64() => "integer",
        Value::Number(_) => "float",
        Value::String(_) => "string",
    };
    lines.insert(format!("{path}: {kind}\n"));
}

#[test]
fn json_keys() {
    let (folder, mut lines) = (tempfile::tempdir().unwrap(), BTreeSet::new());
    for (command, options) in [
        ("multiply", "poisson2d:3"),
        ("multiply", "poisson2d:3 --check"),
        ("multiply", "poisson2d:3 --check --dtype f32"),
        ("multiply", "poisson2d:30 --tune"),
        ("inspect", "poisson2d:30 --tune"),
        ("inspect", "poisson2d:3"),
        ("inspect", "fem:3 --repeat 9"),
    ] {
        let report = stdout(sparse(&folder, &format!("{command} {options} --json")));
        describe(command, &serde_json::from_str(&report).unwrap(), &mut lines);
    }
    assert_snapshot!(lines.into_iter().collect::<String>());
}
