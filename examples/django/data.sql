-- School 1 leaves and school 2 stays. Each has a student with the number 001.

INSERT INTO schools_school VALUES (1, 'one', 'School 1', true), (2, 'two', 'School 2', true);
INSERT INTO auth_user VALUES (1, 'teacher1', 'hash', true, now()), (2, 'teacher2', 'hash', true, now());
INSERT INTO schools_membership VALUES (1, 1, 1), (2, 2, 2);
INSERT INTO schools_student VALUES (1, 1, '001'), (2, 2, '001');
INSERT INTO schools_course VALUES (1, 1, 'syllabi/1.pdf'), (2, 2, 'syllabi/2.pdf'), (3, 1, '');
INSERT INTO notes_note VALUES (1, 1, 1, 'On student 1'), (2, 2, 1, 'On course 1'), (3, 2, 2, 'On course 2');
