# The experiments of docs/results.md. DATA is a folder with the files that page describes.
# Every command resumes, and returns at once if its work is done.
DATA ?= data
RUNS ?= runs
RUN := $(BIN)/python -m itn_tf

TEMPLATE := $(RUN).train --flagfile=configs/cifar10_template.flags '--data=$(DATA)/cifar10-*.npz'
SVHN := $(RUN).train --flagfile=configs/svhn.flags --data=$(DATA)/svhn.npz
CIFAR100 := --data=$(DATA)/cifar100.npz
EPISODES := $(RUN).episodes $(CIFAR100) --validation_classes=10
TABLE := $(EPISODES) --bank=$(RUNS)/bank50 --out=$(RUNS)/table2
SELECTION := $(foreach n,1 2 5 10 20 50 100,combn:loss@$(n):3)
COMMA := ,
PAINTINGS := --styles=$(DATA)/styles --content=$(DATA)/content

.PHONY: suite affnist svhn itn-tables photographs editing omniglot domains style-bank new-styles
.PHONY: cifar-bank few-shot all-variants selection five-way imagenet-table brief-template
.PHONY: interpolation interpolation-cifar10 interpolation-imagenet interpolation-dinov2

suite: install $(OTHER)/torch/installed
	$(BIN)/python tools/accuracy/suite.py --data=$(DATA) --out=$(RUNS)/suite \
	  --torch_python=$(OTHER)/torch/bin/python $(FLAGS)

affnist: install
	$(BIN)/python tools/accuracy/make_affnist.py $(DATA)/mnist.npz $(RUNS)/affnist_style.npz
	$(RUN).train --flagfile=configs/affnist_style.flags --data=$(RUNS)/affnist_style.npz --out=$(RUNS)/affnist

svhn: install
	$(SVHN) --out=$(RUNS)/svhn
	$(SVHN) --method=plain --out=$(RUNS)/svhn_plain

itn-tables: install
	$(BIN)/python tools/accuracy/itn_tables.py --data=$(DATA) --out=$(RUNS)/itn

photographs: install
	$(BIN)/python tools/accuracy/photo_results.py --data=$(DATA)/grocery --out=$(RUNS)/photos

editing: install
	$(BIN)/python tools/accuracy/editing_results.py --data=$(DATA) --out=$(RUNS)/editing

omniglot: install
	$(BIN)/python tools/accuracy/omniglot.py --data=$(DATA) --out=$(RUNS)/omniglot

domains: install
	$(BIN)/python tools/accuracy/domain_bank.py --data=$(DATA)

style-bank: install
	$(RUN).style bank --flagfile=configs/small_styles.flags $(PAINTINGS) --out=$(RUNS)/style_bank
	$(BIN)/python tools/accuracy/ship_style_bank.py $(RUNS)/style_bank $(DATA)/styles/index.csv

new-styles: install
	$(BIN)/python tools/accuracy/style_results.py $(PAINTINGS) --out=$(RUNS)/new_styles

cifar-bank: install
	$(TEMPLATE) --out=$(RUNS)/cifar10
	$(RUN).bank --template=$(RUNS)/cifar10 $(CIFAR100) --classes=50 --out=$(RUNS)/bank50

few-shot: cifar-bank
	$(TABLE) --methods=default,plda,centroid,full

all-variants: cifar-bank
	$(TEMPLATE) --sgm_weight=0.005 --out=$(RUNS)/cifar10_sgm
	$(TEMPLATE) --l2_weight=0.001 --out=$(RUNS)/cifar10_l2
	$(TABLE) --flagfile=configs/few_shot_table.flags \
	  --sgm_template=$(RUNS)/cifar10_sgm --l2_template=$(RUNS)/cifar10_l2

selection: cifar-bank
	$(TABLE) --methods=$(subst $() ,$(COMMA),$(SELECTION)) --shots=1

# For each template, a bank; then interpolation with and without descent, beside its controls.
BANK_cifar10 := --template=$(RUNS)/cifar10_brief --classes=50
BANK_imagenet := --template=timm/resnet18.a1_in1k --image_size=96 --steps=20 --classes=50
BANK_dinov2 := --template=facebook/dinov2-small --image_size=112 --steps=6 --per_class=30 --classes=20
SLOW_EPISODES = $(if $(filter dinov2,$*),20,40)

interpolation: interpolation-cifar10 interpolation-imagenet interpolation-dinov2

interpolation-cifar10: brief-template

brief-template: install
	$(TEMPLATE) --steps=3000 --out=$(RUNS)/cifar10_brief

interpolation-cifar10 interpolation-imagenet interpolation-dinov2: interpolation-%: install
	$(RUN).bank $(BANK_$*) $(CIFAR100) --out=$(RUNS)/bank_$*
	$(EPISODES) --bank=$(RUNS)/bank_$* --methods=default,plda,combn,combn:frozen --shots=5 \
	  --slow_episodes=$(SLOW_EPISODES) --learning_rate=0.001 --out=$(RUNS)/interpolation_$*
	$(EPISODES) --bank=$(RUNS)/bank_$* --ways=5 --queries=10 --methods=default,plda \
	  --out=$(RUNS)/five_way_$*

five-way: install
	$(RUN).bank --template=facebook/dinov2-small --steps=1 --per_class=50 $(CIFAR100) --classes=50 \
	  --out=$(RUNS)/bank_dinov2_224
	$(EPISODES) --bank=$(RUNS)/bank_dinov2_224 --ways=5 --queries=10 --methods=plda,centroid \
	  --out=$(RUNS)/five_way

imagenet-table: install
	$(BIN)/python tools/accuracy/imagenet_table.py '--data=$(DATA)/cifar10-*.npz'
