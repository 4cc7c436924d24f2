version: 2

models:
  - name: customer_totals
    columns:
      - name: customer
        data_tests: [unique, not_null]
  - name: latest_orders
    columns:
      - name: id
        data_tests: [unique]
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [paid, refunded] }
