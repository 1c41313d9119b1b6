<?xml version="1.0"?>
<allocations>
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <defaultFairSharePreemptionTimeout>60</defaultFairSharePreemptionTimeout>
  <queue name="etl">
    <weight>3.0</weight>
    <minResources>16384 mb, 8 vcores</minResources>
  </queue>
  <queue name="people" type="parent">
    <maxResources>50%</maxResources>
    <maxRunningApps>20</maxRunningApps>
  </queue>
  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="nestedUserQueue">
      <rule name="default" queue="people"/>
    </rule>
  </queuePlacementPolicy>
</allocations>
