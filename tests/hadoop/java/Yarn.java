import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PipedInputStream;
import java.io.PipedOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.Map;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.client.cli.ApplicationCLI;
import org.apache.hadoop.yarn.client.cli.ClusterCLI;
import org.apache.hadoop.yarn.client.cli.LogsCLI;
import org.apache.hadoop.yarn.client.cli.NodeAttributesCLI;
import org.apache.hadoop.yarn.client.cli.NodeCLI;
import org.apache.hadoop.yarn.client.cli.QueueCLI;
import org.apache.hadoop.yarn.client.cli.RMAdminCLI;
import org.apache.hadoop.yarn.client.cli.TopCLI;
import org.apache.hadoop.yarn.client.cli.YarnCLI;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.webapp.util.WebServiceClient;

/**
 * Runs the classes behind the yarn command, many times in one JVM. Each line of input is a JSON
 * array of arguments; each line of output is a JSON object with the exit code and both streams.
 */
public final class Yarn {
  private Yarn() {}

  /** Draws one screen. */
  private static final class Top extends TopCLI {
    Top() throws IOException, InterruptedException {}

    @Override
    protected void printApps(String apps) {
      super.printApps(apps);
      Thread.currentThread().interrupt();
    }
  }

  public static void main(String[] args) throws IOException {
    var gson = new Gson();
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var replies = System.out;
    // "top" reads keys, and must not take them from the requests.
    System.setIn(new PipedInputStream(new PipedOutputStream()));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      var out = new ByteArrayOutputStream();
      var err = new ByteArrayOutputStream();
      System.setOut(new PrintStream(out, true));
      System.setErr(new PrintStream(err, true));
      int code = 1;
      try {
        code = run(gson.fromJson(line, String[].class));
      } catch (Exception thrown) {
        System.out.println("threw " + thrown.getClass().getName());
        thrown.printStackTrace();
      }
      Thread.interrupted();
      replies.println(gson.toJson(Map.of("code", code, "out", out.toString(), "err", err.toString())));
    }
    System.exit(0);
  }

  /**
   * A command may follow "as USER", "login PRINCIPAL KEYTAB" or "by-token TOKEN", and that may be
   * followed by "as-proxy USER".
   */
  private static int run(String[] words) throws Exception {
    var user =
        switch (words[0]) {
          case "as", "by-token" -> UserGroupInformation.createRemoteUser(words[1]);
          case "as-proxy" -> UserGroupInformation.createProxyUser(words[1], UserGroupInformation.getCurrentUser());
          case "login" -> UserGroupInformation.loginUserFromKeytabAndReturnUGI(words[1], words[2]);
          default -> null;
        };
    if (user != null) {
      if (words[0].equals("by-token")) {
        user.addToken(Tokens.parse(words[1]));
      }
      int start = words[0].equals("login") ? 3 : 2;
      PrivilegedExceptionAction<Integer> rest = () -> run(Arrays.copyOfRange(words, start, words.length));
      return user.doAs(rest);
    }
    Tool tool =
        switch (words[0]) {
          case "application", "applicationattempt", "container" -> {
            ApplicationCLI.preProcessArgs(words);
            yield new ApplicationCLI();
          }
          case "node" -> new NodeCLI();
          case "nodeattributes" -> new NodeAttributesCLI();
          case "profiles" -> new Profiles();
          case "queue" -> new QueueCLI();
          case "cluster" -> new ClusterCLI();
          case "top" -> new Top();
          case "logs" -> {
            WebServiceClient.initialize(new YarnConfiguration());
            yield new LogsCLI();
          }
          case "rmadmin" -> new RMAdminCLI();
          case "outcomes" -> new Outcomes();
          case "join" -> new Join();
          case "present" -> new Present();
          case "reserve" -> new Reserve();
          case "dfs" -> new FsShell();
          case "tokens" -> new Tokens();
          case "submit" -> new Submit();
          default -> throw new IllegalArgumentException("unknown command " + words[0]);
        };
    if (tool instanceof YarnCLI cli) {
      cli.setSysOutPrintStream(System.out);
      cli.setSysErrPrintStream(System.err);
    }
    return ToolRunner.run(new YarnConfiguration(), tool, Arrays.copyOfRange(words, 1, words.length));
  }
}
