name: shop
profile: siltlake

flags:
  send_anonymous_usage_stats: false

seeds:
  shop:
    orders:
      +column_types: { amount: 'decimal(10,2)' }
