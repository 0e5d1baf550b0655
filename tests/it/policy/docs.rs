//! The pages about the policy say what the code does.

use itertools::Itertools;
use offboard::diagnostic::Code;
use offboard::policy::{Policy, Role};
use strum::{IntoEnumIterator, VariantNames};

use super::quiet_clinic;
use super::recipes::{DJANGO, PRISMA, RAILS};

const POLICY: &str = include_str!("../../../docs/policy.md");

fn toml_blocks(page: &str) -> Vec<&str> {
    page.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

#[test]
fn the_diagnostics_page_has_every_code_and_no_other() {
    let page = include_str!("../../../docs/diagnostics.md");
    let listed = page.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0));
    let codes = Code::iter().map(<&str>::from);
    assert_eq!(listed.filter(|name| !name.starts_with("--")).sorted().collect_vec(), codes.sorted().collect_vec());
}

#[test]
fn the_recipes_page_shows_the_example_files() {
    assert_eq!(toml_blocks(include_str!("../../../docs/recipes.md")), [RAILS.policy, PRISMA.policy, DJANGO.policy]);
}

#[test]
fn the_policies_on_the_reference_page_load() {
    let blocks = toml_blocks(POLICY);
    assert!(blocks[0].starts_with("[tenant]"));
    let (policy, problems) = Policy::read(&blocks.concat());
    assert!(policy.is_some() && problems.is_empty(), "{problems:#?}");
}

#[test]
fn the_reference_page_has_every_role_and_every_key() {
    let w = quiet_clinic("");
    w.edit_policy("[tenant]", "[tenant]\nzzzz = 1");
    for role in Role::VARIANTS.iter().filter(|role| **role != "tenant") {
        assert!(POLICY.contains(&format!("| `{role}` |")), "{role}");
        w.add_to_policy(&format!("[[rule]]\ntable = 'breeds'\nrole = '{role}'\nzzzz = 1"));
    }
    // The help for an unknown key lists the known ones.
    let helps =
        w.diagnostics(&["--schema-only"]).into_iter().filter(|found| found["code"] == "unknown-key").collect_vec();
    assert_eq!(helps.len(), Role::VARIANTS.len());
    for key in helps
        .iter()
        .flat_map(|found| found["help"].as_str().unwrap().strip_prefix("its keys are ").unwrap().split(", "))
    {
        assert!(POLICY.contains(&format!("`{key}`")), "{key}");
    }
}
