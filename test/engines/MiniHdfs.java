// Serves a folder from Hadoop's mini-cluster on loopback, and prints the NameNode's HTTP port.
import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;

public class MiniHdfs {
  public static void main(String[] args) throws Exception {
    var settings = new Configuration();
    // Small pages and blocks, so that listings and reads must cross them.
    settings.setInt("dfs.ls.limit", 3);
    settings.setLong("dfs.blocksize", 1 << 20);
    var cluster = new MiniDFSCluster.Builder(settings, new File(args[1])).numDataNodes(1).build();
    cluster.getFileSystem().copyFromLocalFile(new Path(args[0]), new Path("/warehouse"));
    cluster.getFileSystem().setPermission(new Path("/warehouse"), new FsPermission("700"));
    System.out.println("port " + cluster.getNameNode().getHttpAddress().getPort());
    Thread.sleep(Long.MAX_VALUE);
  }
}
