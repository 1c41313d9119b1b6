import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateRequest;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceSizing;
import org.apache.hadoop.yarn.api.records.SchedulingRequest;
import org.apache.hadoop.yarn.api.records.UpdateContainerRequest;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint.AbstractConstraint;
import org.apache.hadoop.yarn.api.resource.PlacementConstraints;
import org.apache.hadoop.yarn.util.constraint.PlacementConstraintParseException;
import org.apache.hadoop.yarn.util.constraint.PlacementConstraintParser;

/** A simulated master's scheduling requests and resizes, and what has come of them. */
final class Placements {
  NodeId masterNode;
  /** Oldest first. */
  private final Map<ContainerId, Container> containers = new LinkedHashMap<>();
  private final List<SchedulingRequest> requests = new ArrayList<>();
  private final List<UpdateContainerRequest> updates = new ArrayList<>();
  private final List<String> refusals = new ArrayList<>();
  private int requested;
  private int rejected;

  static UpdateContainerRequest update(Container container, int version, Resource size) {
    var way = size.getMemorySize() > container.getResource().getMemorySize()
        ? ContainerUpdateType.INCREASE_RESOURCE : ContainerUpdateType.DECREASE_RESOURCE;
    return UpdateContainerRequest.newInstance(version, container.getId(), way, size, null);
  }

  /** The constraint is in the distributed shell's spelling. */
  void place(int count, Resource size, String tag, String constraint) throws PlacementConstraintParseException {
    requests.add(SchedulingRequest.newInstance(++requested, Priority.newInstance(2), ExecutionTypeRequest.newInstance(),
        Set.of(tag), ResourceSizing.newInstance(count, size), parse(constraint).build()));
  }

  /** Hadoop's parser takes no namespace that has a slash of its own. */
  private static AbstractConstraint parse(String constraint) throws PlacementConstraintParseException {
    Matcher near = Pattern.compile("IN,NODE,(app-tag/.+)/(.+)").matcher(constraint);
    return near.matches()
        ? PlacementConstraints.targetIn(PlacementConstraints.NODE,
            PlacementConstraints.PlacementTargets.allocationTagWithNamespace(near.group(1), near.group(2)))
        : PlacementConstraintParser.parseExpression(constraint);
  }

  void resize(int number, Resource size, String version) {
    Container container = List.copyOf(containers.values()).get(number - 1);
    updates.add(update(container, version == null ? container.getVersion() : Integer.parseInt(version), size));
  }

  void addTo(AllocateRequest request) {
    request.setSchedulingRequests(List.copyOf(requests));
    request.setUpdateRequests(List.copyOf(updates));
    requests.clear();
    updates.clear();
  }

  /** Says whether a container changed its size, or a request was rejected. */
  boolean hear(AllocateResponse reply) {
    reply.getAllocatedContainers().forEach(it -> containers.put(it.getId(), it));
    reply.getUpdatedContainers().forEach(it -> containers.put(it.getContainer().getId(), it.getContainer()));
    reply.getCompletedContainersStatuses().forEach(it -> containers.remove(it.getContainerId()));
    reply.getUpdateErrors().forEach(it -> refusals.add(it.getReason() + "@" + it.getCurrentContainerVersion()));
    reply.getRejectedSchedulingRequests()
        .forEach(it -> rejected += it.getRequest().getResourceSizing().getNumAllocations());
    return !reply.getUpdatedContainers().isEmpty() || !reply.getRejectedSchedulingRequests().isEmpty();
  }

  String show(String what) {
    Stream<?> items =
        switch (what) {
          case "nodes" -> countBy(Placements::number).entrySet().stream();
          case "racks" -> countBy(Placements::rack).entrySet().stream();
          case "spread" -> countBy(Placements::number).values().stream().sorted();
          case "sizes" -> containers.values().stream()
              .map(it -> it.getResource().getMemorySize() + "@" + it.getVersion());
          case "master" -> Stream.ofNullable(masterNode).map(Placements::number);
          case "refusals" -> refusals.stream();
          case "rejected" -> Stream.of(rejected);
          default -> throw new IllegalArgumentException("cannot show " + what);
        };
    return what + ":" + items.map(it -> " " + it).collect(Collectors.joining());
  }

  private Map<String, Long> countBy(Function<NodeId, String> place) {
    return containers.values().stream().map(Container::getNodeId)
        .collect(Collectors.groupingBy(place, TreeMap::new, Collectors.counting()));
  }

  private static String number(NodeId node) {
    return "n" + node.getHost().substring("127.0.0.".length());
  }

  private static String rack(NodeId node) {
    return Scenario.rack(Integer.parseInt(number(node).substring(1)));
  }
}
