//! One person's erasure, which is a request like any other: `migrations/…_erasure` says how its row names them.

use std::sync::Arc;

use anyhow::Result;
use diesel::{Connection, PgConnection};

use super::verification::{Claim, Rejection};
use super::{Request, State, intake};
use crate::app::App;
use crate::db::{locks, query};
use crate::plan::{Person, Plan, is_person};
use crate::tenants::Tenant;
use crate::tenants::person::{self, Refusal};

const IS_REPLAYED: &str = "SELECT FROM offboard.decommission_requests WHERE id = $1 AND replayed_at IS NOT NULL";

#[derive(Clone, Default)]
pub struct NewErasure {
    pub table: String,
    pub key: String,
    /// A column, and the value that the person has in it.
    pub confirm: (String, String),
    pub reason: Option<String>,
    pub requested_by: Option<String>,
    pub api_key: Option<String>,
}

impl NewErasure {
    pub fn check_lengths(&self) -> Result<(), intake::TooLong> {
        let (column, value) = &self.confirm;
        let reason = self.reason.as_deref().unwrap_or_default();
        intake::require_short([
            ("the table", &*self.table),
            ("the key", &self.key),
            ("the column", column),
            ("the confirmation", value),
            ("the reason", reason),
        ])
    }

    /// Through the view that the application uses.
    fn insert(&self, conn: &mut PgConnection) -> Result<Request> {
        let insert = query(
            "INSERT INTO offboard.erasure_requests (table_name, key, confirm_column, confirm_value, reason, requested_by, api_key) \
             VALUES ($1, $2, left($3, 63), $4, $5, $6, $7) RETURNING id",
        );
        let required = [&self.table, &self.key, &self.confirm.0, &self.confirm.1].map(|text| Some(text.as_str()));
        let optional = [&self.reason, &self.requested_by, &self.api_key].map(Option::as_deref);
        let id = required.into_iter().chain(optional).fold(insert, |insert, text| insert.text(text)).value(conn)?;
        super::get(conn, id)
    }
}

/// Stores the request whatever it says, since it is the evidence, and tells if the daemon will reject it.
pub async fn queue(app: &App, new: NewErasure) -> Result<(Request, Option<Rejection>)> {
    new.check_lengths()?;
    let plan = app.plan().await.ok();
    let queue = move |conn: &mut PgConnection| {
        locks::intake(conn)?;
        let request = new.insert(conn)?;
        Ok(intake::judged(conn, plan.as_deref(), request))
    };
    app.db.transaction(queue).await
}

/// As `queue`, for a caller who is told of a rejection at once. One that is rejected is not stored.
pub fn submit(conn: &mut PgConnection, plan: &Plan, new: &NewErasure) -> Result<Result<Request, Rejection>> {
    locks::intake(conn)?;
    let stored = conn.transaction(|conn| {
        let request = new.insert(conn)?;
        verify(conn, plan, &request.claim())??;
        super::get(conn, request.id)
    });
    stored.map(Ok).or_else(|error: anyhow::Error| error.downcast().map(Err))
}

impl Request {
    /// Whom it erases, if it is an erasure.
    pub fn person(&self) -> Option<Person> {
        is_person(&self.tenant_id).then(|| self.claim().person())
    }

    /// The plan under which its next step is taken.
    pub fn plan(&self, plan: &Arc<Plan>) -> Result<Arc<Plan>> {
        Ok(match self.person() {
            // Once they are anonymised, the key may be given to someone else.
            Some(person) => plan.erasing(self.left_at.is_none().then_some(person))?,
            None => plan.towards(self.successor().filter(|_| self.state != State::Pending)),
        })
    }
}

impl Claim<'_> {
    fn person(&self) -> Person {
        Person { leaver: self.id.to_owned(), table: self.name.to_owned(), key: self.display_name.to_owned() }
    }
}

/// The person stands in for a tenant.
pub(super) fn verify(conn: &mut PgConnection, plan: &Plan, claim: &Claim) -> Result<Result<Tenant, Rejection>> {
    Ok(match refusal(conn, plan, claim)? {
        Some(refusal) => Err(Rejection::Person(refusal)),
        None => Ok(Tenant {
            key: claim.id.to_owned(),
            name: None,
            display_name: None,
            is_disabled: true,
            is_system: false,
            is_protected: false,
        }),
    })
}

fn refusal(conn: &mut PgConnection, plan: &Plan, claim: &Claim) -> Result<Option<Refusal>> {
    let person = claim.person();
    let customer = match person::find(conn, plan, &person)? {
        Ok(customer) => customer,
        Err(Refusal::Tenants) if query(IS_REPLAYED).int(claim.request).execute(conn)? > 0 => {
            return Ok(Some(Refusal::Returned));
        }
        Err(refusal) => return Ok(Some(refusal)),
    };
    let confirmation = "SELECT ARRAY[coalesce(confirm_column, ''), coalesce(confirm_hash, '')] FROM offboard.decommission_requests WHERE id = $1";
    let [column, hash]: [String; 2] = query(confirmation).int(claim.request).column(conn)?.pop().unwrap_or_default();
    if let Err(refusal) = person::confirm(conn, plan, &person, &column, &hash)? {
        return Ok(Some(refusal));
    } else if !plan.is_erasure()
        && let Err(misfit) = plan.erasing(None)
    {
        return Ok(Some(Refusal::Unwipeable(misfit)));
    }
    // With the key spelt one way, two requests for one person are known for that.
    let other = query(
        "WITH noted AS (UPDATE offboard.decommission_requests SET display_name = $3, customer_of = $4 WHERE id = $1 AND customer_of IS NULL) \
         SELECT coalesce(min(id)::text, 'null') AS json FROM offboard.decommission_requests \
         WHERE confirm_column IS NOT NULL AND state IN ('pending', 'running', 'finishing') AND left_at IS NULL \
         AND tenant_name = $2 AND display_name = $3 AND id <> $1 \
         AND (tenant_key IS NOT NULL OR customer_of IS NOT NULL AND id < $1)",
    );
    let other = other.int(claim.request).text(claim.name).text(&*customer.key).text(&*customer.system_key);
    Ok(other.load::<Option<i64>>(conn)?[0].map(Refusal::Leaving))
}
