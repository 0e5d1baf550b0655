//! Blocked rows, as sealed packs in `offboard.vault`. Nothing else writes or opens one.

mod evaluate;
mod read;
mod write;

use std::collections::HashMap;

use anyhow::Result;
use diesel::PgConnection;
pub use evaluate::{Misfit, evaluate};
use itertools::Itertools;
pub use read::{Which, each, stage};
use serde_json::json;
use sha2::{Digest, Sha256};
pub use write::{NEXT_NUMBER, Writer};

use super::cover::Cover;
use super::pack;
use crate::plan::Shape;

/// The heading of a shape's rows. Its digest seals what the rows mean, which a small pack could not afford to repeat.
pub fn heading(id: i64, table: &str, shape: &Shape) -> Vec<u8> {
    let columns = shape.columns.iter().flat_map(|column| [&*column.name, &column.declared_type]);
    let digest = Sha256::digest([table].into_iter().chain(columns).join("\0"));
    pack::heading(&json!({ "shape": id, "digest": hex::encode(&digest[..16]) }))
}

/// Each shape's heading.
pub fn headings(conn: &mut PgConnection) -> Result<HashMap<i64, Vec<u8>>> {
    let shapes = super::shapes(conn, None, None)?;
    Ok(shapes.iter().map(|stored| (stored.id, heading(stored.id, &stored.name, &stored.shape))).collect())
}

fn binding(cover: &Cover, number: i32) -> String {
    cover.binding(format_args!("pack {number}"))
}
