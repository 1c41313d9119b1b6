import java.io.IOException;
import java.net.BindException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;

/** One scenario of a script: a configuration, then steps. scenarios/README.md gives the format. */
final class Scenario {
  private static final String RM = "yarn.resourcemanager.";
  private static final List<DatagramSocket> CLAIMS = new ArrayList<>();

  final String name;
  final List<String[]> steps = new ArrayList<>();
  private final Map<String, String> site = new LinkedHashMap<>();
  private final Map<String, String> capacity = new LinkedHashMap<>();
  private final StringBuilder allocations = new StringBuilder();

  private Scenario(String name, Map<String, String> commonSite) {
    this.name = name;
    site.putAll(commonSite);
  }

  static List<Scenario> read(Path script) throws IOException {
    List<Scenario> scenarios = new ArrayList<>();
    Scenario common = new Scenario("", Map.of());
    Scenario current = common;
    for (String raw : Files.readAllLines(script)) {
      String line = raw.strip();
      String[] words = line.split(" +", 3);
      if (line.isEmpty() || line.startsWith("#")) {
        continue;
      } else if (line.startsWith("<")) {
        current.allocations.append(line).append('\n');
      } else if (words[0].equals("scenario")) {
        current = new Scenario(words[1], common.site);
        scenarios.add(current);
      } else if (words[0].equals("site")) {
        current.site.put(words[1], words[2]);
      } else if (words[0].equals("set")) {
        current.capacity.put("yarn.scheduler.capacity." + words[1], words[2]);
      } else {
        current.steps.add(line.split(" +"));
      }
    }
    return scenarios;
  }

  /** Of the node that joins in this place, from 1. */
  static String host(int number) {
    return "127.0.0." + number;
  }

  static String rack(int number) {
    return number % 2 == 1 ? "/odd" : "/even";
  }

  /** Writes a configuration folder that either manager can start from, on free loopback ports. */
  void writeConfiguration(Path folder) throws IOException {
    Map<String, String> all = new LinkedHashMap<>(site);
    for (String port : List.of("", "scheduler.", "resource-tracker.", "admin.", "webapp.")) {
      all.put(RM + port + "address", "127.0.0.1:" + freePort());
    }
    Path allocationFile = folder.resolve("fair-scheduler.xml");
    all.put("yarn.scheduler.fair.allocation.file", allocationFile.toString());
    all.put("yarn.node-labels.fs-store.root-dir", "file://" + folder.resolve("labels"));
    all.put("yarn.node-attribute.fs-store.root-dir", "file://" + folder.resolve("attributes"));
    all.put("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping");
    all.put("net.topology.table.file.name", folder.resolve("racks").toString());
    Files.write(folder.resolve("racks"), IntStream.range(1, 255).mapToObj(it -> host(it) + " " + rack(it)).toList());
    Files.writeString(allocationFile, "<allocations>\n" + allocations + "</allocations>\n");
    Files.writeString(folder.resolve("yarn-site.xml"), properties(all));
    Files.writeString(folder.resolve("capacity-scheduler.xml"), properties(capacity));
  }

  /** As xtask does: below the ports that the system hands out, and claimed by holding it for UDP. */
  private static int freePort() throws IOException {
    InetAddress loopback = InetAddress.getLoopbackAddress();
    for (int port : new Random().ints(1000, 12_000, 32_000).toArray()) {
      try {
        CLAIMS.add(new DatagramSocket(port, loopback));
        new ServerSocket(port, 1, loopback).close();
        return port;
      } catch (BindException taken) {
        continue;
      }
    }
    throw new IOException("no free ports");
  }

  private static String properties(Map<String, String> values) {
    StringBuilder xml = new StringBuilder("<configuration>\n");
    values.forEach((key, value) -> xml.append(
        "<property><name>" + key + "</name><value>" + value + "</value></property>\n"));
    return xml.append("</configuration>\n").toString();
  }
}
