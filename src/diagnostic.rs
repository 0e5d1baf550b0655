//! A problem with the policy, as data, and how it is drawn.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet, normalize_untrusted_str};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

/// Stable: CI scripts match on these names. `docs/diagnostics.md` explains each.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr, EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    Syntax,
    UnknownKey,
    MissingKey,
    BadValue,
    Undecided,
    NoRule,
    UnknownTable,
    UnknownColumn,
    WrongRole,
    UnreachableRule,
    NoKey,
    NoTenant,
    NoReference,
    TenantCycle,
    BadSql,
    DetachOrHolds,
    CannotDetach,
    CannotWipe,
    CannotMove,
    CarriedUpdate,
    UnconfirmedTrigger,
    Unsupported,
    MissingPrivilege,
    RowSecurity,
    SearchPath,
    SystemTenant,
    RenamedTable,
    ChangedKey,
    Store,
    Container,
    Hook,
    UndeclaredLink,
    SeveralPaths,
    MissingIndex,
    MoveCollision,
    TiedRecord,
    HeldSession,
    NotLogins,
    NotShared,
    WrongFolder,
    UnknownProtected,
    StoreKeepsCopies,
    StoreExpiry,
    NoFiles,
    PartOfKey,
    MissingLink,
    WrongLink,
    OwnerlessRows,
    UnlistedFiles,
    UnlistedSecret,
    Unsampled,
    Crosses,
    OwnerlessHolder,
    UnmatchedRule,
    KeptByNeed,
    MissingFiles,
    StockFile,
    Echo,
    Trace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    /// What is wrong, and what would come of it.
    pub message: String,
    /// What to do.
    pub help: String,
    /// Bytes of the policy file.
    #[serde(skip)]
    pub span: Option<Range<usize>>,
    #[serde(skip)]
    pub remedy: Option<Remedy>,
}

/// A mend that destroys nothing, for `init` to apply: list `column` under `key` in the table's rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Remedy {
    pub table: String,
    pub key: &'static str,
    pub column: String,
}

impl Diagnostic {
    pub fn error(code: Code, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            code,
            message: message.into(),
            help: help.into(),
            span: None,
            remedy: None,
        }
    }

    pub fn warning(code: Code, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(code, message, help) }
    }

    pub fn at(self, span: Range<usize>) -> Diagnostic {
        Diagnostic { span: Some(span), ..self }
    }

    pub fn mended_by(self, table: &str, key: &'static str, column: &str) -> Diagnostic {
        Diagnostic { remedy: Some(Remedy { table: table.to_owned(), key, column: column.to_owned() }), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The line of `source` that it points at, counted from 1.
    pub fn line(&self, source: &str) -> Option<usize> {
        self.span.as_ref().map(|span| source[..span.start].matches('\n').count() + 1)
    }

    /// Draws it as a compiler would.
    pub fn render(&self, path: &str, source: &str) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message).id(<&str>::from(self.code)));
        if let (Some(span), Some(line)) = (&self.span, self.line(source)) {
            // Only its own lines, so that drawing many diagnostics does not reread the file for each.
            let start = source[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
            let end = source[span.end..].find('\n').map_or(source.len(), |newline| span.end + newline + 1);
            let mark = AnnotationKind::Primary.span(span.start - start..span.end - start);
            group = group.element(Snippet::source(&source[start..end]).line_start(line).path(path).annotation(mark));
        }
        Renderer::plain().render(&[group.element(Level::HELP.message(normalize_untrusted_str(&self.help)))])
    }
}

/// The policy cannot be used as it stands.
#[derive(Debug, thiserror::Error)]
#[error("{}", summary(.0))]
pub struct Misfit(pub Vec<Diagnostic>);

impl Misfit {
    /// How each begins.
    pub const HEAD: &str = "the policy fails `offboard check`";
}

fn summary(diagnostics: &[Diagnostic]) -> String {
    const SHOWN: usize = 3;
    let errors: Vec<&Diagnostic> = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).collect();
    let shown: Vec<String> =
        errors.iter().take(SHOWN).map(|error| format!("{} ({})", error.message, error.help)).collect();
    let more = if errors.len() > SHOWN { format!("; and {} more", errors.len() - SHOWN) } else { String::new() };
    format!("{}: {}{more}", Misfit::HEAD, shown.join("; "))
}
