-- o1 leaves and o2 stays. u3 works for both. c1 is signed, and c2 is a draft.

INSERT INTO "Organization" VALUES ('o1', 'one', 'Organization 1'), ('o2', 'two', 'Organization 2');
INSERT INTO "User" VALUES ('u1', 'user1@example.com'), ('u2', 'user2@example.com'), ('u3', 'user3@example.com');
INSERT INTO "Membership" VALUES ('o1', 'u1'), ('o2', 'u2'), ('o1', 'u3'), ('o2', 'u3');
INSERT INTO "Session" VALUES ('s1', 'token1', 'u1'), ('s2', 'token2', 'u2'), ('s3', 'token3', 'u3');
INSERT INTO "Project" VALUES ('p1', 'o1'), ('p2', 'o1'), ('p3', 'o2');
INSERT INTO "Contract" VALUES ('c1', 'p1', now()), ('c2', 'p2', NULL), ('c3', 'p3', now());
