siltlake:
  target: local
  outputs:
    local:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('SILT_PG_PORT', '4832') | as_number }}"
      user: owner
      password: "{{ env_var('SILT_PG_PASSWORD') }}"
      dbname: lake
      schema: shop
      threads: 2
      # A transaction writes one table, and cannot create a view or rename anything.
      autocommit: true
