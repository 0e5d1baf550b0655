//! Compares stored values with what a person typed. The server's `lower` and `normalize` depend on its locale and its
//! encoding, so it only narrows the values down.

use std::collections::BTreeSet;
use std::string::FromUtf8Error;

use aho_corasick::AhoCorasick;
use anyhow::Result;
use diesel::PgConnection;
use icu_normalizer::ComposingNormalizerBorrowed;
use itertools::Itertools;

use super::rows::{self, Which};
use crate::db::query;
use crate::seal::Seal;

/// The ids of the blocks with the value `typed`, in any letter case and Unicode form, and with any space around it.
/// `places` has the id of a shape, and the place of one of its columns from 0.
pub fn in_vault(
    conn: &mut PgConnection,
    seal: &Seal,
    places: &BTreeSet<(i64, usize)>,
    typed: &str,
) -> Result<BTreeSet<i64>> {
    let (wanted, mut found) = (folded(typed), BTreeSet::new());
    // Parsing is most of the work. In a row that is all ASCII, the value can only be spelt as JSON spells it.
    let quoted = serde_json::to_string(&wanted)?;
    let spelling = AhoCorasick::builder().ascii_case_insensitive(true).build([&quoted[1..quoted.len() - 1]])?;
    let may_match = |bytes: &[u8]| !bytes.is_ascii() || spelling.is_match(bytes);
    let shapes = places.iter().map(|(shape, _)| *shape).dedup().collect_vec();
    rows::each(conn, seal, Which::Shapes(&shapes), |_, block, shape, rows| {
        if !may_match(rows.bytes()) {
            return Ok(());
        }
        for row in rows.iter().filter(|row| may_match(row.bytes())) {
            let fields = row.fields()?;
            let mut values = places.range((shape, 0)..(shape + 1, 0)).filter_map(|(_, at)| fields.get(*at)?.as_ref());
            found.extend(values.any(|value| folded(value) == wanted).then_some(block));
        }
        Ok(())
    })?;
    Ok(found)
}

/// As [`in_vault`], among the block ids and the texts that `values` selects.
pub fn in_tables(conn: &mut PgConnection, values: &str, typed: &str) -> Result<BTreeSet<i64>> {
    let wanted = folded(typed);
    // As bytes, since a database in SQL_ASCII may hold anything. A folded character is never a ninth of its source.
    let select = format!(
        "SELECT json_build_array(id, encode(textsend(trimmed), 'hex')) \
         FROM ({values}) ob_v(id, value), btrim(value COLLATE \"C\", E' \\t\\r\\n') trimmed \
         WHERE octet_length(trimmed) <= 9 * $2 + 64 AND (lower(trimmed) = $1 OR trimmed ~ '[^ -~]')"
    );
    let select = query(select).text(wanted.is_ascii().then_some(wanted.as_str())).int(wanted.len() as i64);
    let as_latin1 = |error: FromUtf8Error| error.as_bytes().iter().copied().map(char::from).collect();
    let mut found = BTreeSet::new();
    select.pages(conn, 10_000, |_, candidates: Vec<(i64, String)>| {
        for (block, bytes) in candidates {
            let value = String::from_utf8(hex::decode(bytes)?).unwrap_or_else(as_latin1);
            found.extend((folded(&value) == wanted).then_some(block));
        }
        Ok(())
    })?;
    Ok(found)
}

fn folded(text: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(&text.trim().to_uppercase().to_lowercase()).into_owned()
}
