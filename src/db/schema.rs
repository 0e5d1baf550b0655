//! The daemon's own tables, for diesel's DSL. Tables that are only handled in sets are not here.

diesel::table! {
    offboard.decommission_requests (id) {
        id -> Int8,
        tenant_id -> Text,
        tenant_name -> Text,
        display_name -> Text,
        reason -> Nullable<Text>,
        requested_by -> Nullable<Text>,
        not_before -> Nullable<Timestamptz>,
        state -> Text,
        error -> Nullable<Text>,
        receipt -> Nullable<Jsonb>,
        created_at -> Timestamptz,
        started_at -> Nullable<Timestamptz>,
        split_at -> Nullable<Timestamptz>,
        swept_at -> Nullable<Timestamptz>,
        finished_at -> Nullable<Timestamptz>,
        tenant_key -> Nullable<Text>,
        braked_at -> Nullable<Timestamptz>,
        approved_at -> Nullable<Timestamptz>,
        disabled_before -> Nullable<Text>,
        disabled_from -> Nullable<Jsonb>,
        api_key -> Nullable<Text>,
        cut_at -> Nullable<Timestamptz>,
        left_at -> Nullable<Timestamptz>,
        stalled_at -> Nullable<Timestamptz>,
        rows_done -> Int8,
        rows_left -> Int8,
        suspended_at -> Nullable<Timestamptz>,
        logged_out_at -> Nullable<Timestamptz>,
        final_at -> Nullable<Timestamptz>,
        successor_id -> Nullable<Text>,
        successor_name -> Nullable<Text>,
        withdrawn_by -> Nullable<Text>,
    }
}

diesel::table! {
    offboard.departed_tenants (tenant_id) {
        tenant_id -> Text,
        request_id -> Int8,
        departed_at -> Timestamptz,
    }
}

diesel::table! {
    offboard.tombstones (id) {
        id -> Int8,
        kind -> Text,
        tenant_id -> Text,
        table_name -> Text,
        key -> Array<Text>,
        anonymised_at -> Timestamptz,
        revived_at -> Nullable<Timestamptz>,
        kept_by -> Nullable<Text>,
        kept_since -> Nullable<Timestamptz>,
    }
}

diesel::table! {
    offboard.legal_holds (id) {
        id -> Int8,
        block_id -> Nullable<Int8>,
        tenant_id -> Nullable<Text>,
        reason -> Text,
        added_by -> Text,
        added_at -> Timestamptz,
        lifted_at -> Nullable<Timestamptz>,
        object_table -> Nullable<Text>,
        object_key -> Nullable<Text>,
    }
}

diesel::table! {
    offboard.api_keys (name) {
        name -> Text,
        hash -> Text,
        powers -> Array<Text>,
        created_by -> Text,
        created_at -> Timestamptz,
        revoked_at -> Nullable<Timestamptz>,
    }
}

diesel::table! {
    offboard.accepted_policy (only_row) {
        only_row -> Bool,
        policy -> Jsonb,
        accepted_at -> Timestamptz,
    }
}

diesel::table! {
    offboard.cleanups (id) {
        id -> Int8,
        started_at -> Timestamptz,
        finished_at -> Timestamptz,
        outcome -> Text,
        error -> Nullable<Text>,
        report -> Nullable<Jsonb>,
    }
}

diesel::table! {
    offboard.stale_views (name) {
        name -> Text,
    }
}

diesel::table! {
    offboard.audit_log (id) {
        id -> Int8,
        at -> Timestamptz,
        actor -> Text,
        action -> Text,
        subject -> Text,
        reason -> Nullable<Text>,
        detail -> Nullable<Jsonb>,
    }
}

diesel::table! {
    offboard.blocked_files (id) {
        id -> Text,
        block_id -> Int8,
        tenant_id -> Text,
        store -> Text,
        vault -> Text,
        sealed -> Bytea,
        bytes -> Nullable<Int8>,
        pending -> Bool,
        uncopied -> Bool,
        shared -> Bool,
        dismissed -> Bool,
        archived -> Bool,
    }
}

diesel::table! {
    offboard.blocked_prefixes (block_id) {
        block_id -> Int8,
        tenant_id -> Text,
        store -> Text,
        sealed -> Bytea,
        vault -> Text,
        dismissed -> Bool,
    }
}
