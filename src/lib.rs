//! Takes a tenant out of a multi-tenant PostgreSQL database.
