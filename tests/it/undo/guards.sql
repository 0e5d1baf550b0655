-- A booking needs an open project, an unlocked task, a member and some stock. Acme's have none of them any more.

ALTER TABLE orgs ADD seats int DEFAULT 0;
CREATE TABLE z_members (org_id int REFERENCES orgs, person int, PRIMARY KEY (org_id, person));
CREATE TABLE projects (id int PRIMARY KEY, org_id int REFERENCES orgs, archived_at date);
CREATE TABLE tasks (id int PRIMARY KEY, org_id int REFERENCES orgs, project_id int REFERENCES projects, is_locked bool);
CREATE TABLE stocks (id int PRIMARY KEY, org_id int REFERENCES orgs, amount int);
CREATE TABLE bookings (id int PRIMARY KEY, task_id int NOT NULL REFERENCES tasks, stock_id int REFERENCES stocks, person int);

CREATE FUNCTION seat() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE orgs SET seats = seats + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END WHERE id = coalesce(NEW.org_id, OLD.org_id);
    RETURN NULL;
END $$;
CREATE TRIGGER seats AFTER INSERT OR DELETE ON z_members FOR EACH ROW EXECUTE FUNCTION seat();

CREATE FUNCTION book() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    task tasks := (SELECT t FROM tasks t WHERE id = NEW.task_id);
BEGIN
    IF (SELECT archived_at FROM projects WHERE id = task.project_id) IS NOT NULL THEN RAISE 'archived'; END IF;
    IF task.is_locked THEN RAISE 'locked'; END IF;
    IF NEW.person NOT IN (SELECT person FROM z_members) THEN RAISE 'no member'; END IF;
    UPDATE stocks SET amount = amount - 1 WHERE id = NEW.stock_id AND amount > 0;
    IF NOT FOUND THEN RAISE 'sold out'; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER books BEFORE INSERT ON bookings FOR EACH ROW EXECUTE FUNCTION book();

INSERT INTO z_members VALUES (1, 7), (2, 8);
INSERT INTO projects VALUES (1, 1), (2, 2);
INSERT INTO tasks VALUES (1, 1, 1), (2, 2, 2);
INSERT INTO stocks VALUES (1, 1, 2), (2, 2, 2);
INSERT INTO bookings VALUES (1, 1, 1, 7), (2, 1, 1, 7), (3, 2, 2, 8);
UPDATE tasks SET is_locked = true;
UPDATE projects SET archived_at = '2020-01-01';
