-- Account 1 leaves and account 2 stays. Both have attached blob 3.

INSERT INTO accounts (id, subdomain, name) VALUES (1, 'one', 'Account 1'), (2, 'two', 'Account 2');
INSERT INTO users VALUES (1, 1, 'user1@example.com', 'digest'), (2, 2, 'user2@example.com', 'digest');
INSERT INTO sessions VALUES (1, 1), (2, 2);
INSERT INTO projects VALUES (1, 1, 'Project 1'), (2, 2, 'Project 2');
INSERT INTO invoices VALUES (1, 2, current_date), (2, 1, current_date);

INSERT INTO active_storage_blobs VALUES
    (1, 'cover', 'cover.png'), (2, 'thumbnail', 'cover.png'), (3, 'template', 'template.odt'),
    (4, 'invoice2', 'invoice.pdf'), (5, 'invoice1', 'invoice.pdf');
INSERT INTO active_storage_variant_records VALUES (1, 1, 'small');
INSERT INTO active_storage_attachments VALUES
    (1, 'cover', 'Project', 1, 1), (2, 'image', 'ActiveStorage::VariantRecord', 1, 2),
    (3, 'template', 'Project', 1, 3), (4, 'template', 'Project', 2, 3),
    (5, 'pdf', 'Invoice', 2, 4), (6, 'pdf', 'Invoice', 1, 5);
