-- The key of every file that a row of schema.sql names.
SELECT key FROM (
    SELECT avatar_key FROM users
    UNION SELECT photo_key FROM pets
    UNION SELECT storage_key FROM attachments
    UNION SELECT pdf_key FROM invoices
) named (key)
WHERE key IS NOT NULL
