-- Each board counts its five cards by a trigger. A fifth of the :boards are the first organisation's.

CREATE TABLE orgs (id int PRIMARY KEY, name text);
CREATE TABLE boards (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, cards int NOT NULL, title text);
CREATE TABLE cards (id int PRIMARY KEY, board_id int NOT NULL REFERENCES boards, body text);
CREATE INDEX ON boards (org_id);
CREATE INDEX ON cards (board_id);

INSERT INTO orgs VALUES (1, 'one'), (2, 'two');
INSERT INTO boards SELECT n, CASE WHEN n % 5 = 0 THEN 1 ELSE 2 END, 5, md5(n::text) FROM generate_series(1, :boards) n;
INSERT INTO cards SELECT n, 1 + n % :boards, md5(n::text) FROM generate_series(1, 5 * :boards) n;

CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE boards SET cards = cards + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END WHERE id = coalesce(NEW.board_id, OLD.board_id);
    RETURN NULL;
END $$;
CREATE TRIGGER tally AFTER INSERT OR DELETE ON cards FOR EACH ROW EXECUTE FUNCTION tally();
VACUUM ANALYZE;
