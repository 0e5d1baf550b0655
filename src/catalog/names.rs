//! What the name of a column or a table suggests about it.

use heck::ToSnakeCase;

use super::{Column, Family, Relation, words};

/// Words that mark a text column as holding another system's identifier.
const FOREIGN_WORDS: [&str; 5] = ["external", "provider", "tax", "vat_id", "stripe"];

/// Supabase's list of every file. Who uploaded one does not say whose it is.
pub const UPLOADS: &str = "storage.objects";

/// Looked for without regard to case or underscores.
const SECRET_WORDS: [&str; 8] =
    ["password", "passwd", "passphrase", "token", "secret", "apikey", "privatekey", "credential"];

/// Words that mark a time as a fact of someone's life, rather than a state of their account.
const LIFE_WORDS: [&str; 7] = ["born", "birth", "birthday", "birthdate", "dob", "died", "death"];

const PERSONAL: [&str; 10] = [
    "email",
    "email_address",
    "phone",
    "phone_number",
    "iban",
    "last_name",
    "surname",
    "street",
    "birth",
    "birth_date",
];

/// With `provider`, it is a login to somewhere else.
const NOT_OF_LOGINS: [&str; 11] = [
    "title",
    "subject",
    "topic",
    "summary",
    "description",
    "note",
    "body",
    "content",
    "transcript",
    "starts_at",
    "provider",
];

const MEMBERSHIPS: [&str; 9] =
    ["membership", "member", "user", "staff", "collaborator", "seat", "role", "owner", "admin"];
const ACCOUNTS: [&str; 6] = ["user", "staff", "employee", "admin", "person", "member"];

/// A text column that ends in one of these may hold a file's key.
const FILES: [&str; 8] = ["avatar", "logo", "photo", "picture", "image", "file", "attachment", "pdf"];
/// These say so only before `key`, or in the name of a table with a bare `key` or `path`.
const PLACES: [&str; 8] = ["storage", "s3", "blob", "object", "upload", "document", "thumbnail", "asset"];

pub fn says_file(name: &str) -> bool {
    words::has(name, &FILES) || words::has(name, &PLACES)
}

pub fn says_secret(name: &str) -> bool {
    let letters = name.to_lowercase().replace("secretar", "").replace(['_', '-', ' '], "");
    SECRET_WORDS.iter().any(|word| letters.contains(word))
}

impl Relation {
    /// Under another name, such as `accounts`, it needs an address and a password, and must not be another row's.
    pub fn has_logins(&self) -> bool {
        let has = |wanted: &[&str]| self.columns.iter().any(|column| words::has(&column.name, wanted));
        // A shared link with a password may ask for its visitor's address, by a flag.
        let is_address = |column: &Column| words::has(&column.name, &["email"]) && column.family != Family::Boolean;
        let stands_alone = || !self.columns.iter().any(|column| column.not_null && column.looks_like_link());
        match self.is_named_like_people() {
            true => has(&["email", "username", "login", "password", "name"]),
            false => self.columns.iter().any(is_address) && has(&["password"]) && stands_alone(),
        }
    }

    pub fn is_named_like_people(&self) -> bool {
        words::ends_in(&self.bare_name, &ACCOUNTS)
    }

    pub fn is_named_like_members(&self) -> bool {
        words::ends_in(&self.bare_name, &MEMBERSHIPS)
    }

    pub fn seems_to_name_files(&self, column: &Column) -> bool {
        let is_key = words::ends_in(&column.name, &["key", "path"]);
        let is_bare = words::of(&column.name).len() == 1;
        // As Paperclip has it. A lone `file_name` is often only what the upload was called.
        let size = column.name.strip_suffix("_file_name").and_then(|name| self.column(&format!("{name}_file_size")));
        column.is_text()
            && (words::ends_in(&column.name, &FILES)
                || size.is_some()
                || (!is_bare && words::ends_in(&column.name, &["path"]))
                || (is_key && says_file(if is_bare { &self.bare_name } else { &column.name })))
    }
}

impl Column {
    /// As `owner_type` and `table_name` are, which may say where a link beside them points.
    pub fn is_named_like_a_type(&self) -> bool {
        match self.family {
            Family::Integer => words::ends_in(&self.name, &["type", "content_type_id"]),
            Family::Text | Family::Citext | Family::Enum => {
                words::ends_in(&self.name, &["type", "kind", "model", "class", "table", "table_name", "model_name"])
            }
            _ => false,
        }
    }

    /// As `created_at` and `bannedAt` are, and `born_at` is not.
    pub fn is_named_like_a_state(&self) -> bool {
        let is_personal = self.name.to_snake_case().split('_').any(|word| LIFE_WORDS.contains(&word));
        (self.name.ends_with("_at") || self.name.ends_with("At")) && !is_personal
    }

    pub fn looks_like_link(&self) -> bool {
        let is_foreign = self.is_text() && FOREIGN_WORDS.iter().any(|word| self.name.to_lowercase().contains(word));
        (self.name.ends_with("_id") || self.name.ends_with("Id"))
            && (self.is_text() || self.is_number() || self.family == Family::Uuid)
            && !is_foreign
            && !self.name.ends_with("sequential_id")
    }

    pub fn is_named_like_personal_data(&self) -> bool {
        (self.is_text() || self.is_time()) && words::ends_in(&self.name, &PERSONAL)
    }

    pub fn is_more_than_a_login_has(&self) -> bool {
        words::ends_in(&self.name, &NOT_OF_LOGINS)
    }

    pub fn is_named_like_a_secret(&self) -> bool {
        says_secret(&self.name)
    }
}
