-- A manifest's packs are MessagePack from here on. One that is dropped is decided again.
DELETE FROM offboard.packs;
UPDATE offboard.manifests SET header = NULL;

-- Compressing a chunk's keys took a tenth of its time, and gains nothing on uuids.
ALTER TABLE offboard.removed_keys ALTER keys SET STORAGE EXTERNAL, ALTER blocks SET STORAGE EXTERNAL;

-- Steps that follow each other and share this can be undone side by side. NULL for one that cannot.
ALTER TABLE offboard.journal ADD level bigint;
