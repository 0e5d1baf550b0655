//! Turns an entry's ways into the keys of its rules, and says which of its links need a reference.

use itertools::Itertools;

use super::entry::{Body, Entry, Group};
use super::links::Link;
use super::tenant::Tenant;
use crate::policy::writing::{one_or_list, quoted, sql_name};

/// The entry's rule. `tenant` cannot fall back on a person, who may work for several, so such rows get a second one.
pub fn bodies(tenant: &Tenant, entry: &Entry) -> Vec<Body> {
    let with = |keys: Vec<(&'static str, String)>| {
        let (role, rest) = entry.body.keys.split_at(entry.body.keys.len().min(1));
        Body { keys: [role, &keys, rest].concat(), ..entry.body.clone() }
    };
    let [ways, persons] =
        [&entry.ways, &entry.persons].map(|links| links.iter().map(Link::column).unique().collect_vec());
    if entry.follows() {
        let parents = ways.iter().chain(&persons).copied().unique().collect_vec();
        let past_first = (!entry.dead_ends.is_empty() && !persons.is_empty() && parents.len() > 1).then(|| {
            with(vec![("where", quoted(&entry.dead_ends.join(" OR "))), ("parent", one_or_list(&parents[1..]))])
        });
        return past_first.into_iter().chain([with(vec![("parent", one_or_list(&parents))])]).collect();
    }
    let implied = tenant.spellings.iter().copied().filter(|name| entry.table.column(name).is_some()).collect_vec();
    let mut keys = Vec::from_iter((!ways.is_empty() && ways != implied).then(|| ("tenant", one_or_list(&ways))));
    if persons.is_empty() {
        return vec![with(keys)];
    }
    let is_set = |way: &Link| {
        let value = way.found.map_or_else(|| sql_name(way.column()), |found| found.place().sql());
        let same = entry.persons.iter().filter(|person| person.column() == way.column());
        let others = same.filter_map(|person| Some(format!(" AND NOT ({})", person.found?.filter.as_ref()?)));
        format!("{value} IS NOT NULL{}", others.format(""))
    };
    keys.insert(0, ("where", quoted(&entry.ways.iter().map(is_set).unique().join(" OR "))));
    let personal = vec![("role", quoted("follows")), ("parent", one_or_list(&persons))];
    vec![with(keys), Body { keys: personal, lists: entry.body.lists.clone(), ..Body::default() }]
}

/// The `[[reference]]` for a link that was found. A way that is set decides, so one that dangles must count as unset.
pub fn reference(tenant: &Tenant, entry: &Entry, link: &Link) -> Option<String> {
    let found = link.found.filter(|_| needs_reference(tenant, entry, link))?;
    let mut later = entry.ways.iter().skip_while(|way| !way.is(link));
    // A departed tenant's key still says whose a row is.
    let may_be_gone = link.parent.oid != tenant.table.oid || !found.dangling.is_empty();
    let falls_back = may_be_gone && !entry.lost_rows(link).is_empty() && later.any(|way| way.column() != link.column());
    Some(if falls_back { found.only_where_it_leads().reference() } else { found.reference() })
}

fn needs_reference(tenant: &Tenant, entry: &Entry, link: &Link) -> bool {
    let is_way = entry.ways.iter().any(|way| way.column() == link.column());
    let is_detached = entry.body.lists.get("detach").is_some_and(|names| names.contains(&quoted(link.column())));
    let is_used =
        is_way || entry.group == Group::Unknown || is_detached || entry.persons.iter().any(|person| person.is(link));
    // The tenant's column needs none.
    let is_implied = link.found.is_some_and(|found| found.holds_key_of(tenant.table))
        && (tenant.is_named_by(link) || (is_way && !entry.follows()));
    (is_used || !link.is_mention()) && !is_implied
}
