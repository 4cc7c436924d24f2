{# Copy this file into the macros folder of your own project. #}

{# dbt would build under another name and swap by renaming. CREATE OR REPLACE is one commit,
   and keeps the history and the grants. #}
{% macro siltlake_replace(kind) %}
  {% set relation = this.incorporate(type=kind) %}
  {% set existing = load_cached_relation(this) %}
  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}
  {% if existing is not none and existing.type != kind %}
    {% do adapter.drop_relation(existing) %}
  {% endif %}
  {% call statement('main') %}
    create or replace {{ kind }} {{ relation }} as
    {{ sql }}
  {% endcall %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {% do adapter.commit() %}
  {{ run_hooks(post_hooks, inside_transaction=False) }}
  {{ return({'relations': [relation]}) }}
{% endmacro %}

{% materialization table, adapter='postgres' %}
  {{ return(siltlake_replace('table')) }}
{% endmaterialization %}

{% materialization view, adapter='postgres' %}
  {{ return(siltlake_replace('view')) }}
{% endmaterialization %}

{# The lake has no CASCADE for a table or a view. #}
{% macro postgres__drop_table(relation) %} drop table if exists {{ relation }} {% endmacro %}
{% macro postgres__drop_view(relation) %} drop view if exists {{ relation }} {% endmacro %}

{# The catalog lists no temporary table, and spells types as PostgreSQL does. #}
{% macro postgres__get_columns_in_relation(relation) %}
  {% set columns = [] %}
  {% for row in run_query('describe table ' ~ relation) %}
    {% do columns.append(api.Column(row[0], row[1])) %}
  {% endfor %}
  {{ return(columns) }}
{% endmacro %}

{# Readers see the old rows or the new ones, and never the table between the two statements. #}
{% macro postgres__get_delete_insert_merge_sql(target, source, unique_key, dest_columns, incremental_predicates) %}
  begin;
  {{ dbt.default__get_delete_insert_merge_sql(target, source, unique_key, dest_columns, incremental_predicates) }};
  commit
{% endmacro %}
