import java.sql.*;
import java.time.*;
import java.util.*;

/** Prints, for each URL, what pgjdbc makes of the table `every`, and then a line of dashes. */
public class Client {
  static Object valueOf(ResultSet rows, int column) throws SQLException {
    return switch (rows.getMetaData().getColumnTypeName(column)) {
      case "date" -> rows.getObject(column, LocalDate.class);
      case "timestamp" -> rows.getObject(column, LocalDateTime.class);
      case "timestamptz" -> rows.getObject(column, OffsetDateTime.class);
      default -> rows.getObject(column);
    };
  }

  static void print(String title, ResultSet rows, String... names) throws SQLException {
    while (rows.next()) {
      List<Object> values = new ArrayList<>();
      for (String name : names) values.add(rows.getObject(name));
      for (int column = 1; names.length == 0 && column <= rows.getMetaData().getColumnCount(); column++) {
        Object value = valueOf(rows, column);
        values.add(value instanceof Array array ? array.getArray() : value);
      }
      System.out.println(title + " " + Arrays.deepToString(values.toArray()));
    }
  }

  static void describe(Connection connection) throws SQLException {
    DatabaseMetaData about = connection.getMetaData();
    print("schema", about.getSchemas(null, "main"), "TABLE_SCHEM");
    print("table", about.getTables(null, "main", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
    print("column", about.getColumns(null, "main", "every", "%"),
        "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "REMARKS");
    print("key", about.getPrimaryKeys(null, "main", "every"));
    print("foreign key", about.getImportedKeys(null, "main", "every"));
    print("index", about.getIndexInfo(null, "main", "every", false, true));
    System.out.println("types " + about.getTypeInfo().next() + " " + connection.getSchema());
  }

  static void readAndWrite(Connection connection, String title) throws SQLException {
    connection.setAutoCommit(false);
    PreparedStatement select = connection.prepareStatement("SELECT * FROM every WHERE id >= ? ORDER BY id");
    ResultSetMetaData shape = select.getMetaData();
    int plain = shape.getColumnCount() - 2;
    System.out.println("described " + shape.getColumnTypeName(8) + shape.getPrecision(8) + "," + shape.getScale(8));
    select.setFetchSize(2);
    select.setInt(1, 1);
    print(title, select.executeQuery());
    PreparedStatement insert = connection.prepareStatement("INSERT INTO written VALUES (?" + ", ?".repeat(plain - 1) + ")");
    for (ResultSet rows = select.executeQuery(); rows.next(); insert.addBatch())
      for (int column = 1; column <= plain; column++) insert.setObject(column, valueOf(rows, column));
    System.out.println("counts " + Arrays.toString(insert.executeBatch()));
    print("written", connection.createStatement().executeQuery("SELECT * FROM written ORDER BY id"));
    connection.rollback();
  }

  public static void main(String[] urls) throws SQLException {
    for (String url : urls) {
      try (Connection text = DriverManager.getConnection(url + "&binaryTransfer=false");
          Connection binary = DriverManager.getConnection(url + "&prepareThreshold=-1")) {
        describe(text);
        readAndWrite(text, "text");
        readAndWrite(binary, "binary");
      }
      System.out.println("-----");
    }
  }
}
