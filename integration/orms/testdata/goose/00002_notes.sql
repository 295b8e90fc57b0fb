-- +goose Up
ALTER TABLE orders ADD note VARCHAR(20);
UPDATE orders SET note = 'first; old' WHERE id <= 10;
CREATE INDEX by_note ON orders (note);

-- +goose Down
ALTER TABLE orders DROP note;
