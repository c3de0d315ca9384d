"""The 15 tasks of Delétang et al., "Neural Networks and the Chomsky Hierarchy", ICLR 2023."""
