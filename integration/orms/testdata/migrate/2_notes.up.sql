-- Several statements in one file.
ALTER TABLE orders ADD note VARCHAR(20);
BEGIN;
UPDATE orders SET note = 'first; old' WHERE id <= 10;
COMMIT;
CREATE INDEX by_note ON orders (note);
