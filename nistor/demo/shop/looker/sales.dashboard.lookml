- dashboard: deliveries
  title: Deliveries
  elements:
  - title: Revenue by area
    explore: orders
    fields: [orders.delivery_area, orders.revenue]

- dashboard: markets
  title: Markets
  elements:
  - title: Monthly revenue
    explore: orders
    fields: [orders.ordered_month, orders.revenue]
    pivots: [customers.country]
