//! The model's split and cleanup.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::fates::{Fate, Pass, is_wiped};
use super::rows::{Model, Place, Row};
use super::schema::{Meaning, Role, SYSTEM, TENANTS};

impl Model<'_> {
    /// Returns the fates that the receipt counts.
    pub fn split(&mut self, tenant: usize) -> BTreeMap<usize, Fate> {
        let tenants = BTreeSet::from([tenant]);
        self.departed.insert(tenant);
        let fates = self.pass(&tenants, false);
        self.wipe_signatures(&tenants);
        while changes(&self.pass(&tenants, true)) {}
        fates
    }

    pub fn cleanup(&mut self) {
        let tenants = self.departed.clone();
        while changes(&self.pass(&tenants, true)) | self.purge() | changes(&self.pass(&tenants, false)) {}
        self.wipe_signatures(&tenants);
    }

    fn pass(&mut self, tenants: &BTreeSet<usize>, is_sweep: bool) -> BTreeMap<usize, Fate> {
        let mut pass = Pass { model: self, tenants, is_sweep, fates: BTreeMap::new() };
        pass.decide();
        let rows = (0..self.rows.len()).map(|n| pass.row_afterwards(n)).collect_vec();
        let blocks = pass.fates.keys().filter(|n| pass.is(**n, Fate::Blocked)).map(|n| pass.block(*n));
        let (expiries, fates) = (blocks.map(|block| (block, self.expiry(block))).collect_vec(), pass.fates);
        self.rows = rows;
        for (block, day) in expiries {
            self.expiries.entry(block).and_modify(|earlier| *earlier = day.max(*earlier)).or_insert(day);
        }
        while let Some((block, day)) = self.needed_for_longer() {
            self.expiries.insert(block, day);
        }
        fates
    }

    /// The earliest possible day for a block that has no retention of its own.
    fn expiry(&self, block: usize) -> i64 {
        let table = self.table(block);
        let dates = self.pointing_at(block, Meaning::Object).into_iter().chain([block]).map(|n| self.rows[n].day);
        match table.role {
            Role::Object => dates.max().unwrap() + table.retain,
            Role::Record => self.rows[block].day + self.tables[table.references[0].to].retain,
            _ => i64::MIN,
        }
    }

    fn needed_for_longer(&self) -> Option<(usize, i64)> {
        let needed = self.blocked().filter(|(_, block)| !matches!(self.role(*block), Role::Object | Role::Record));
        needed.cartesian_product(self.blocked().collect_vec()).find_map(|((row, block), (needer, its_block))| {
            let day = self.expiries[&its_block];
            (day > self.expiries[&block] && self.insists_on(needer, row).next().is_some()).then_some((block, day))
        })
    }

    fn purge(&mut self) -> bool {
        let lapsed = self.blocked().filter(|(_, block)| self.expiries[block] < 0).collect_vec();
        self.expiries.retain(|_, day| *day > 0);
        lapsed.iter().for_each(|(n, _)| self.rows[*n].place = Place::Gone);
        !lapsed.is_empty()
    }

    fn wipe_signatures(&mut self, tenants: &BTreeSet<usize>) {
        let remaining = self.rows.iter().positions(|row| row.place != Place::Gone);
        let signers = remaining.filter_map(|n| self.target(n, Meaning::Signer)).collect_vec();
        for n in 0..self.rows.len() {
            let has_left = self.rows[n].left_by.is_some_and(|tenant| tenants.contains(&tenant));
            self.rows[n].has_signature &= !(self.role(n) == Role::Staff && has_left && !signers.contains(&n));
        }
    }
}

fn changes(fates: &BTreeMap<usize, Fate>) -> bool {
    fates.values().any(|fate| *fate != Fate::Held)
}

impl Pass<'_> {
    /// The row that names the block which `n` goes into.
    fn block(&self, n: usize) -> usize {
        self.leader(n).or(self.model.target(n, Meaning::Object)).map_or(n, |above| self.block(above))
    }

    fn row_afterwards(&self, n: usize) -> Row {
        let (model, mut row) = (self.model, self.model.rows[n].clone());
        if row.place != Place::Visible {
            return row;
        }
        match self.fates.get(&n) {
            Some(Fate::Blocked) => {
                return Row { place: Place::Blocked(self.block(n)), left_by: model.tenant(n), ..row };
            }
            Some(Fate::Deleted) => return Row { place: Place::Gone, ..row },
            Some(Fate::Anonymised) => row.left_by = self.employer(n),
            Some(Fate::Held) if model.role(n) == Role::Part => {
                row.left_by = row.left_by.or(self.tenants.first().copied())
            }
            _ => {}
        }
        for (reference, target) in model.table(n).references.iter().zip(&mut row.targets) {
            let Some(to) = *target else { continue };
            if self.goes(to) || self.is(n, Fate::Anonymised) && is_wiped(reference) {
                *target = None;
            } else if self.is(n, Fate::Moved) && reference.meaning == Meaning::Tenant && reference.to == TENANTS {
                *target = Some(SYSTEM);
            }
        }
        row
    }
}
