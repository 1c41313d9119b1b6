import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;

/**
 * Plays a script's scenarios, each on a fresh manager, and writes the file "outcomes" in the scratch folder.
 * Arguments: "hadoop" or the warpline binary, a scratch folder, the script, and optionally scenario names.
 */
public final class PlayScenarios {
  private PlayScenarios() {}

  public static void main(String[] args) {
    try {
      List<String> chosen = List.of(args).subList(3, args.length);
      for (Scenario scenario : Scenario.read(Path.of(args[2]))) {
        if (chosen.isEmpty() || chosen.contains(scenario.name)) {
          Path folder = Files.createDirectories(Path.of(args[1], scenario.name).toAbsolutePath());
          System.out.println("Playing " + scenario.name);
          String outcome = scenario.name + "\n" + play(args[0], folder, scenario) + "\n";
          Files.writeString(folder.resolveSibling("outcomes"), outcome, CREATE, APPEND);
        }
      }
    } catch (Exception | Error failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static String play(String manager, Path folder, Scenario scenario) throws Exception {
    scenario.writeConfiguration(folder);
    Configuration conf = new YarnConfiguration();
    conf.addResource(folder.resolve("yarn-site.xml").toUri().toURL());
    conf.addResource(folder.resolve("capacity-scheduler.xml").toUri().toURL());
    conf.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, 30_000);
    conf.setInt(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 100);
    conf.setInt("ipc.client.connect.retry.interval", 50);
    AutoCloseable running = manager.equals("hadoop") ? startHadoop(conf) : startWarpline(manager, folder);
    try (running; Stage stage = new Stage(conf)) {
      return stage.play(scenario);
    }
  }

  /** In this JVM and without its web pages, which saves most of the time that a start takes. */
  private static AutoCloseable startHadoop(Configuration conf) {
    QueueMetrics.clearQueueMetrics();
    ResourceUtils.resetResourceTypes(conf);
    DefaultMetricsSystem.setMiniClusterMode(true);
    ResourceManager manager = new ResourceManager() {
      @Override
      protected void startWepApp() {}
    };
    manager.init(new YarnConfiguration(conf));
    manager.start();
    return manager;
  }

  private static AutoCloseable startWarpline(String binary, Path folder) throws Exception {
    Process server = new ProcessBuilder(
            binary, "serve", "--hadoop-conf", folder.toString(), "--data-dir", folder.resolve("data").toString())
        .redirectErrorStream(true).redirectOutput(folder.resolve("warpline.log").toFile()).start();
    Runtime.getRuntime().addShutdownHook(new Thread(server::destroy));
    return () -> {
      server.destroy();
      server.waitFor();
    };
  }
}
