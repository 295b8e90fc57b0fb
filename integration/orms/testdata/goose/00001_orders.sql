-- +goose Up
CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, amount BIGINT NOT NULL);
CREATE INDEX by_amount ON orders (amount);

-- +goose Down
DROP TABLE orders;
