//! Orders tables along their links.

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use super::model::TableId;

/// Tables that lead to each other, or one table alone.
pub struct Group {
    pub tables: Vec<TableId>,
    /// Whether some edge stays inside the group.
    pub is_cycle: bool,
}

/// The tables in groups, with the `first` of each `(first, then)` edge in an earlier group or the same one.
pub fn ordered(
    tables: impl IntoIterator<Item = TableId>,
    edges: impl IntoIterator<Item = (TableId, TableId)>,
) -> Vec<Group> {
    let mut graph: DiGraphMap<TableId, ()> = DiGraphMap::new();
    for table in tables {
        graph.add_node(table);
    }
    for (first, then) in edges {
        if graph.contains_node(first) && graph.contains_node(then) {
            // Backwards, since the components come out with the targets of edges first.
            graph.add_edge(then, first, ());
        }
    }
    tarjan_scc(&graph)
        .into_iter()
        .map(|tables| Group { is_cycle: tables.len() > 1 || graph.contains_edge(tables[0], tables[0]), tables })
        .collect()
}
