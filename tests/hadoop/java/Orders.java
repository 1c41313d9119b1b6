import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerUpdateType;
import org.apache.hadoop.yarn.api.records.ExecutionTypeRequest;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceSizing;
import org.apache.hadoop.yarn.api.records.SchedulingRequest;
import org.apache.hadoop.yarn.api.resource.PlacementConstraint;
import org.apache.hadoop.yarn.api.resource.PlacementConstraints;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * What {@link Master} does when a file appears in its gate. "resize" has the megabytes for its first task,
 * "spread" a number of containers to place on different nodes, and "release" gives those back.
 */
final class Orders {
  private static final Set<String> TAGS = Set.of("spread");

  private final Path gate;
  private final AMRMClient<?> manager;
  private final NMClient nodes;
  private final Set<ContainerId> spread = new HashSet<>();
  private Container first;
  private int rejections;

  Orders(Path gate, AMRMClient<?> manager, NMClient nodes) {
    this.gate = gate;
    this.manager = manager;
    this.nodes = nodes;
  }

  /** To register with. Hadoop's manager refuses any unless it has a handler. */
  static Map<Set<String>, PlacementConstraint> constraints(Configuration conf) {
    var apart = PlacementConstraints.targetNotIn(
        PlacementConstraints.NODE, PlacementConstraints.PlacementTargets.allocationTag("spread"));
    return "disabled".equals(conf.get(YarnConfiguration.RM_PLACEMENT_CONSTRAINTS_HANDLER))
        ? Map.of() : Map.of(TAGS, apart.build());
  }

  static boolean isSpread(Container container) {
    return container.getAllocationTags().equals(TAGS);
  }

  boolean hasSpread(ContainerId container) {
    return spread.contains(container);
  }

  void follow() throws Exception {
    String megabytes = take("resize");
    if (megabytes != null) {
      var size = Resource.newInstance(Long.parseLong(megabytes), 1);
      manager.requestContainerUpdate(first, Placements.update(first, first.getVersion(), size));
    }
    String count = take("spread");
    if (count != null) {
      var sizing = ResourceSizing.newInstance(Integer.parseInt(count), Resource.newInstance(1024, 1));
      manager.addSchedulingRequests(List.of(SchedulingRequest.newInstance(
          1, Priority.newInstance(2), ExecutionTypeRequest.newInstance(), TAGS, sizing, null)));
    }
    if (take("release") != null) {
      spread.forEach(manager::releaseAssignedContainer);
    }
  }

  void hear(AllocateResponse reply) throws Exception {
    for (Container container : reply.getAllocatedContainers()) {
      if (isSpread(container)) {
        spread.add(container.getId());
      } else if (first == null) {
        first = container;
      }
    }
    for (var updated : reply.getUpdatedContainers()) {
      first = updated.getContainer();
      if (updated.getUpdateType() == ContainerUpdateType.INCREASE_RESOURCE) {
        nodes.updateContainerResource(first);
      }
    }
    if (!reply.getUpdateErrors().isEmpty()) {
      throw new IllegalStateException("refused: " + reply.getUpdateErrors());
    }
    for (var rejected : reply.getRejectedSchedulingRequests()) {
      int count = rejected.getRequest().getResourceSizing().getNumAllocations();
      Master.mark(gate, "rejected-" + ++rejections, Integer.toString(count));
    }
    if (reply.getPreemptionMessage() != null && reply.getPreemptionMessage().getContract() != null) {
      for (var doomed : reply.getPreemptionMessage().getContract().getContainers()) {
        Master.mark(gate, "warned-" + doomed.getId(), "");
      }
    }
  }

  private String take(String order) throws Exception {
    if (!Files.exists(gate.resolve(order))) {
      return null;
    }
    String text = Files.readString(gate.resolve(order));
    Files.delete(gate.resolve(order));
    return text;
  }
}
