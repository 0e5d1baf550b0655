//! What the application may write while North leaves, and what must be true of each write that commits.

use crate::support::{Session, World};

/// In each statement, `$` is the id of rows that no other write touches.
pub struct Write {
    pub name: &'static str,
    setup: &'static [&'static str],
    sql: &'static str,
    /// A FROM clause that finds a row for as long as the write is intact.
    intact: &'static str,
}

const STRAY: &str = "INSERT INTO pets (id, clinic_id, name, created_at) VALUES ($, north(), 'Pet', now())";
const OWNED_PET: &str =
    "INSERT INTO pets (id, clinic_id, owner_id, name, created_at) VALUES ($, north(), 15, 'Pet', now())";
const REPORT: &str =
    "INSERT INTO reports (id, clinic_id, pet_id, author_id, written_at, body) VALUES ($, north(), $, 11, now(), '')";
const ATTACHMENT: &str = "INSERT INTO scans VALUES ($); INSERT INTO attachments VALUES ($, $, 'avatars/21.png', $)";
const SERVICE: &str = "INSERT INTO services VALUES ($, north(), 'Service')";
const VISIT: &str = "INSERT INTO appointments VALUES ($, north(), 6, NULL, now())";
const DOSE: &str = "INSERT INTO doses VALUES ($, $)";
const VET: &str = "INSERT INTO users VALUES ($, north(), 'vet', 'vet$', '', 'Vet')";
const CLIENT: &str = "INSERT INTO users VALUES ($, north(), 'client', 'client$', '', 'Client')";

/// Those that a foreign key or a row lock ties to what the split decides.
pub const WRITES: &[Write] = &[
    Write {
        name: "a pet is adopted",
        setup: &[STRAY, REPORT],
        sql: "UPDATE pets SET owner_id = 22 WHERE id = $",
        intact: "reports JOIN pets ON pets.id = pet_id WHERE pet_id = $ AND owner_id = 22 AND pets.clinic_id <> north()",
    },
    Write {
        name: "a pet is claimed by a row of another table",
        setup: &[STRAY, REPORT],
        sql: "INSERT INTO fosterings VALUES ($, $)",
        intact: "fosterings JOIN reports USING (pet_id) WHERE pet_id = $",
    },
    Write {
        name: "a pet with no owner is transferred",
        setup: &[STRAY, REPORT],
        sql: "UPDATE pets SET clinic_id = south() WHERE id = $",
        intact: "reports JOIN pets ON pets.id = pet_id WHERE pet_id = $ AND pets.clinic_id = south()",
    },
    Write {
        name: "a pet with an owner is transferred",
        setup: &[OWNED_PET],
        sql: "UPDATE pets SET clinic_id = south(), name = 'Renamed' WHERE id = $",
        intact: "pets WHERE id = $ AND clinic_id = south() AND name = 'Renamed'",
    },
    Write {
        name: "an invoice is transferred",
        setup: &["INSERT INTO invoices VALUES ($, north(), 15, now(), 1)"],
        sql: "UPDATE invoices SET clinic_id = south() WHERE id = $",
        intact: "invoices WHERE id = $",
    },
    Write {
        name: "a service is transferred with a row that has its tenant through it",
        setup: &[SERVICE, "INSERT INTO fees VALUES ($, $)"],
        sql: "UPDATE services SET clinic_id = south() WHERE id = $ AND id IN (SELECT service_id FROM fees WHERE id = $ FOR KEY SHARE)",
        intact: "fees WHERE id = $",
    },
    Write {
        name: "a neighbour reports on a pet",
        setup: &[STRAY],
        sql: "INSERT INTO reports VALUES ($, south(), $, 21, NULL, NULL, NULL, now(), '')",
        intact: "reports WHERE id = $",
    },
    Write {
        name: "a neighbour amends a report",
        setup: &[STRAY, REPORT],
        sql: "INSERT INTO reports VALUES (-$, south(), 6, 21, NULL, NULL, $, now(), '')",
        intact: "reports WHERE id = -$",
    },
    Write {
        name: "a neighbour's report uses a service",
        setup: &[SERVICE],
        sql: "INSERT INTO reports VALUES ($, south(), 6, 21, NULL, $, NULL, now(), '')",
        intact: "reports WHERE id = $ AND service_id = $",
    },
    Write {
        name: "a neighbour's report names an appointment, which is detached",
        setup: &[VISIT],
        sql: "INSERT INTO reports VALUES ($, south(), 6, 21, $, NULL, NULL, now(), '')",
        intact: "reports WHERE id = $",
    },
    Write {
        name: "a neighbour adds a child to an appointment",
        setup: &[VISIT],
        sql: "INSERT INTO reminders VALUES ($, south(), $)",
        intact: "reminders WHERE id = $",
    },
    Write {
        name: "an appointment is transferred with its dose",
        setup: &[VISIT, DOSE],
        sql: "UPDATE appointments SET clinic_id = south() WHERE id = $ AND id IN (SELECT id FROM doses WHERE id = $ FOR KEY SHARE)",
        intact: "doses WHERE id = $",
    },
    Write {
        name: "a dose is put on a neighbour's appointment",
        setup: &[VISIT, DOSE],
        sql: "UPDATE doses SET appointment_id = 3 WHERE id = $",
        intact: "doses WHERE id = $",
    },
    Write {
        name: "a dose is put on a report that stays",
        setup: &[VISIT, DOSE],
        sql: "UPDATE doses SET appointment_id = NULL, report_id = 21 WHERE id = $",
        intact: "doses WHERE id = $",
    },
    Write {
        name: "a report is transferred",
        setup: &[STRAY, REPORT],
        sql: "UPDATE reports SET clinic_id = south() WHERE id = $",
        intact: "reports WHERE id = $",
    },
    Write {
        name: "an attachment is put on a neighbour's report",
        setup: &[STRAY, REPORT, ATTACHMENT],
        sql: "UPDATE attachments SET report_id = 22 WHERE id = $",
        intact: "attachments WHERE id = $",
    },
    Write {
        name: "a neighbour shares a part",
        setup: &[STRAY, REPORT, ATTACHMENT],
        sql: "INSERT INTO attachments VALUES (-$, 22, 'avatars/21.png', $)",
        intact: "attachments WHERE id = -$",
    },
    Write {
        name: "a vet is transferred",
        setup: &[VET],
        sql: "UPDATE users SET clinic_id = south() WHERE email = 'vet$'",
        intact: "users WHERE email = 'vet$' AND clinic_id = south()",
    },
    Write {
        name: "a vet joins a neighbour",
        setup: &[VET],
        sql: "INSERT INTO memberships SELECT $, south(), id FROM users WHERE email = 'vet$' FOR KEY SHARE",
        intact: "users JOIN memberships USING (id) WHERE email = 'vet$'",
    },
    Write {
        name: "a neighbour's report names a vet",
        setup: &[VET],
        sql: "INSERT INTO reports VALUES ($, south(), 6, $, NULL, NULL, NULL, now(), '')",
        intact: "reports WHERE id = $",
    },
    Write {
        name: "a customer is transferred",
        setup: &[CLIENT],
        sql: "UPDATE users SET clinic_id = south(), full_name = 'Renamed' WHERE id = $",
        intact: "users WHERE id = $ AND clinic_id = south() AND full_name = 'Renamed'",
    },
    Write {
        name: "a customer changes their phone",
        setup: &[CLIENT],
        sql: "UPDATE users SET phone = 'new' WHERE id = $",
        intact: "users WHERE id = $ AND phone = 'new' AND clinic_id <> north()",
    },
];

/// Each write gets `rounds` sets of rows, and this notes which of its tries went through.
pub struct Ledger {
    pub rounds: usize,
    pub written: Vec<(usize, usize)>,
}

fn id(write: usize, round: usize) -> usize {
    (write + 1) * 10_000 + round
}

impl Ledger {
    pub fn prepare(w: &World, rounds: usize) -> Ledger {
        // So that it shows if a row is moved although it has become a neighbour's.
        w.edit_policy("owner = ", "move = { name = \"'Moved'\" }\nowner = ");
        w.edit_policy("role = \"customer\"", "role = \"customer\"\nmove = { full_name = \"'Moved'\" }");
        for (at, write) in WRITES.iter().enumerate() {
            let setup = write.setup.join("; ").replace("$'", "' || n").replace('$', "n");
            w.sql(&format!(
                "DO $$ BEGIN FOR n IN {}..{} LOOP {setup}; END LOOP; END $$",
                id(at, 0),
                id(at, rounds - 1)
            ));
        }
        w.sql("ANALYZE");
        Ledger { rounds, written: Vec::new() }
    }

    /// Tries one write in the session's open transaction. A lock, a foreign key or a row that has gone may stop it.
    pub fn attempt(&mut self, app: &Session, write: usize, round: usize) {
        let sql = WRITES[write].sql.replace('$', &id(write, round).to_string());
        match app.try_sql(&format!("SAVEPOINT try; WITH done AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM done")) {
            Ok(()) => self.written.push((write, round)),
            Err(error) => {
                let expected = ["lock timeout", "deadlock", "violates foreign key", "division by zero"];
                assert!(expected.iter().any(|words| error.contains(words)), "{error} in {sql}");
                app.sql("ROLLBACK TO try");
            }
        }
    }

    /// Every write that was lost, with its rounds.
    pub fn lost(&self, w: &World) -> Vec<String> {
        let mut lost = Vec::new();
        for (at, write) in WRITES.iter().enumerate() {
            let ids: Vec<usize> =
                self.written.iter().filter(|(of, _)| *of == at).map(|(_, round)| id(at, *round)).collect();
            let intact = write.intact.replace("$'", "' || n").replace('$', "n");
            let gone =
                w.rows(&format!("SELECT n FROM unnest(ARRAY{ids:?}::int[]) n WHERE NOT EXISTS (SELECT FROM {intact})"));
            lost.extend((!gone.is_empty()).then(|| format!("{}: {}", write.name, gone.join(" "))));
        }
        lost
    }
}
