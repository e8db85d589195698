import asyncio

from hamstream.kafka.cluster import Cluster, Layout


def create_topic(deployment, topic, configs):
    """Make one of the deployment's topics with one partition, as an administrator might."""

    async def create():
        async with Cluster(deployment.settings.kafka) as cluster:
            assert not await cluster.create(Layout(deployment.settings.topic(topic), 1, 1, configs))

    asyncio.run(create())
