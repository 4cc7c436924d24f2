{{ config(materialized='incremental', unique_key='id') }}

select * from {{ ref('orders') }}
{% if is_incremental() %}
where updated_at >= (select max(updated_at) from {{ this }})
{% endif %}
