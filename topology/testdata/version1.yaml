# A file as users of version 1 wrote it. It must always open, with the
# placements in version1.txt. Add to both files; change nothing in them.
version: 1
sources:
  - name: a
    dsn: "app:${DB_PASSWORD}@tcp(db-a:3306)/shop?parseTime=true"
  - name: b
    dsn: "app:${DB_PASSWORD}@tcp(db-b:3306)/shop?parseTime=true"
  - name: "c{0..1}"
    dsn: "app:${DB_PASSWORD}@tcp(db-c:3306)/shop_{0..1}?parseTime=true"
tables:
  orders: &by_id
    key: id
    rule: mod
    shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3]
    marks:
      - order: created_at DESC, id DESC
        where: deleted_at IS NULL
        refresh: 30s
  items:
    <<: *by_id
    key: order_id
    shards: "{a,b}.items_{0..3}"
    deal: turns
  events:
    key: id
    rule: range
    bounds: [10001, 20_001]
    shards: [a.events_0, a.events_1, b.events_2]
  carts:
    key: id
    rule: mod
    slots: 6
    assign: [0, 1, 2, 3, 3, 0]
  sessions:
    key: id
    rule: mod
    hash: crc32
    fold: lower
  archive:
    key: created_at
    rule: range
    bounds: [2023-01-01, 2024-01-01 12:00:00]
    zone: "+08:00"
    shards: [a, b, c0]
  logs:
    source: {key: user_id, rule: mod}
    key: created_at
    rule: month
    from: 2024-11
    to: 2025-02
    zone: Europe/Paris
    shards: "c{0..1}.logs_{yyyy}{mm}"
  ticks:
    key: at
    rule: year
    from: 2020
    every: 2
    cycle: true
    unit: milliseconds
  users:
    broadcast: true
