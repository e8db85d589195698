"""redis-py's Cluster client, with two changes to how it finds the node for a command."""

from typing import Any

from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.cluster import PRIMARY


class ClusterClient(RedisCluster):
    async def execute_command(self, *args: Any, **options: Any) -> Any:
        """Route a script by its first key. redis-py would hash each of thousands."""
        if args[0] == "EVALSHA":
            await self.initialize()
            options["target_nodes"] = self.get_node_from_key(args[3])
        return await super().execute_command(*args, **options)

    def get_node(
        self, host: str | None = None, port: int | None = None, node_name: str | None = None
    ) -> ClusterNode | None:
        """redis-py looks up the target of an ASK reply here, but only knows nodes with slots."""
        node = super().get_node(host, port, node_name)
        if node is None and host and port:
            nodes = self.nodes_manager
            node = ClusterNode(host, port, PRIMARY, **nodes.connection_kwargs)
            nodes.set_nodes(nodes.nodes_cache, {node.name: node})
        return node
