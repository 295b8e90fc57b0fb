# Two databases of two tables. A customer's orders lie beside the customer.
sources:
  - name: a
    dsn: "${SHOP_A}"
  - name: b
    dsn: "${SHOP_B}"
tables:
  customers:
    key: id
    rule: mod
    shards: [a.customers_0, b.customers_1, a.customers_2, b.customers_3]
  orders:
    key: customer_id
    rule: mod
    shards: [a.orders_0, b.orders_1, a.orders_2, b.orders_3]
  countries:
    broadcast: true
