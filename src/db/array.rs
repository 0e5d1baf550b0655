//! An array in PostgreSQL's binary form. The server takes ten times as long over the text of a uuid.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use bytes::{Buf, BufMut};
use diesel::pg::Pg;
use diesel::query_builder::{BoxedSqlQuery, SqlQuery};
use diesel::serialize::{self, IsNull, Output, ToSql};
use diesel::sql_types::{self, SqlType};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const TEXT: u32 = 25;
/// How many dimensions it has, whether it has a NULL, its elements' type, its length and its first subscript.
const HEAD_BYTES: usize = 20;
const TYPE_AT: usize = 8;
const LENGTH_AT: usize = 12;
const NULL: i32 = -1;

/// It has one dimension, and elements of a type that [`Array::element_for`] gives. Its clones share its bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "ByteBuf", into = "ByteBuf")]
pub struct Array(Arc<Vec<u8>>);

/// A `text[]` in the making.
pub struct Texts {
    bytes: Vec<u8>,
    length: u32,
}

#[derive(SqlType)]
#[diesel(postgres_type(oid = 27, array_oid = 1010))]
struct Tid;

impl Array {
    /// The type in which values of `sql_type` travel. Not every type has a binary form.
    pub fn element_for(sql_type: &str) -> &str {
        match sql_type {
            "boolean" | "bigint" | "integer" | "tid" | "timestamptz" | "uuid" => sql_type,
            _ => "text",
        }
    }

    pub(super) fn bind(self, query: BoxedSqlQuery<'static, Pg, SqlQuery>) -> BoxedSqlQuery<'static, Pg, SqlQuery> {
        use sql_types::Array as Of;
        match (&self.0[TYPE_AT..]).get_u32() {
            16 => query.bind::<Of<sql_types::Bool>, _>(self),
            20 => query.bind::<Of<sql_types::BigInt>, _>(self),
            23 => query.bind::<Of<sql_types::Integer>, _>(self),
            27 => query.bind::<Of<Tid>, _>(self),
            1184 => query.bind::<Of<sql_types::Timestamptz>, _>(self),
            2950 => query.bind::<Of<sql_types::Uuid>, _>(self),
            _ => query.bind::<Of<sql_types::Text>, _>(self),
        }
    }
}

/// Visits each element of an array in that form.
pub fn each_element(array: &[u8], mut visit: impl FnMut(Option<&[u8]>)) -> Result<()> {
    // An empty one has no dimension, and ends sooner.
    let mut rest = array.get(HEAD_BYTES..).unwrap_or_default();
    while rest.has_remaining() {
        visit(usize::try_from(rest.try_get_i32()?).ok().and_then(|length| rest.split_off(..length)));
    }
    Ok(())
}

impl Default for Texts {
    fn default() -> Texts {
        Texts { bytes: [1, 1, TEXT, 0, 1].into_iter().flat_map(u32::to_be_bytes).collect(), length: 0 }
    }
}

impl Texts {
    pub fn push(&mut self, text: Option<&[u8]>) {
        self.bytes.put_i32(text.map_or(NULL, |text| text.len() as i32));
        self.bytes.put_slice(text.unwrap_or_default());
        self.length += 1;
    }

    pub fn finish(mut self) -> Array {
        (&mut self.bytes[LENGTH_AT..]).put_u32(self.length);
        Array(self.bytes.into())
    }
}

impl FromIterator<String> for Array {
    fn from_iter<I: IntoIterator<Item = String>>(texts: I) -> Array {
        let mut array = Texts::default();
        texts.into_iter().for_each(|text| array.push(Some(text.as_bytes())));
        array.finish()
    }
}

/// From what `array_send` gives.
impl From<ByteBuf> for Array {
    fn from(bytes: ByteBuf) -> Array {
        Array(bytes.into_vec().into())
    }
}

impl From<Array> for ByteBuf {
    fn from(array: Array) -> ByteBuf {
        Arc::unwrap_or_clone(array.0).into()
    }
}

impl<T> ToSql<sql_types::Array<T>, Pg> for Array {
    fn to_sql<'b>(&'b self, out: &mut Output<'b, '_, Pg>) -> serialize::Result {
        Ok(out.write_all(&self.0).map(|()| IsNull::No)?)
    }
}
