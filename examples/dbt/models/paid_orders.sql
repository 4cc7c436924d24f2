{{ config(materialized='view') }}

select id, customer, amount, updated_at from {{ ref('orders') }} where status = 'paid'
