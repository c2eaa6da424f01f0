import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;

/** Prints the same query's answer from before and after the driver switches to binary. */
public class Repeated extends Support {
    static void print(PreparedStatement select) throws Exception {
        select.setInt(1, 7);
        try (ResultSet rows = select.executeQuery()) {
            while (rows.next()) {
                System.out.println(rows.getLong("id") + " " + rows.getTimestamp("ts").toInstant() + " "
                        + rows.getString("s"));
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection db = connect("")) {
            PreparedStatement select = db.prepareStatement("SELECT * FROM t WHERE id=?");
            for (int n = 0; n < 10; n++) {
                print(select);
            }
            db.setAutoCommit(false);
            select.setFetchSize(2);
            print(select);
            db.commit();
        }
    }
}
