import java.util.TreeMap;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.yarn.client.api.YarnClient;

/** Prints the resource profiles, or the one that is named. */
final class Profiles extends Configured implements Tool {
  @Override
  public int run(String[] args) throws Exception {
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(getConf());
      client.start();
      System.out.println(args.length == 0 ? new TreeMap<>(client.getResourceProfiles()) : client.getResourceProfile(args[0]));
    }
    return 0;
  }
}
