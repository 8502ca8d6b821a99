view: orders {
  sql_table_name: `shop.marts.fct_orders` ;;

  dimension: id {
    primary_key: yes
    sql: ${TABLE}.order_id ;;
  }

  dimension: customer_id {}

  dimension: delivery_area {
    sql: SPLIT(${TABLE}.postcode, ' ')[SAFE_OFFSET(0)] ;;
  }

  dimension_group: ordered {
    type: time
    datatype: date
    timeframes: [date, month]
    sql: ${TABLE}.order_date ;;
  }

  measure: revenue {
    type: sum
    sql: ${TABLE}.revenue ;;
  }
}

view: customers {
  sql_table_name: `shop.marts.dim_customers` ;;

  dimension: id {
    primary_key: yes
    sql: ${TABLE}.customer_id ;;
  }

  dimension: country {}
}
