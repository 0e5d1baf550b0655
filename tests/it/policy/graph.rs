use super::quiet_clinic;

#[test]
fn the_graph_has_each_table_under_its_roles_and_each_reference() {
    let w = quiet_clinic("");
    insta::assert_snapshot!(w.run(&["graph", "--no-tenant-links"]).ok().stdout);
    w.run(&["graph"]).ok().says("-->|\"clinic_id\"| t0");
}

#[test]
fn a_declared_reference_is_dotted_and_an_odd_name_stays_text() {
    let w = quiet_clinic("CREATE TABLE \"<b>\"\"end\"\"]\" (pet bigint)");
    w.add_to_policy("[[rule]]\ntable = '<b>\"end\"]'\nrole = 'follows'\nparent = 'pet'");
    w.add_to_policy("[[reference]]\nfrom = '<b>\"end\"](pet)'\nto = 'pets(id)'");
    let mermaid = w.run_json(&["graph"])["mermaid"].as_str().unwrap().to_owned();
    assert!(mermaid.contains("t1[\"#60;b#62;#34;end#34;#93;\"]") && mermaid.contains("t1 -.->|\"pet\"|"), "{mermaid}");
}

#[test]
fn a_policy_that_fails_check_is_not_drawn() {
    quiet_clinic("CREATE TABLE notes (id int)").run(&["graph"]).exits(1).says("`notes` has no rule");
}
